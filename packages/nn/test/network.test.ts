import { join } from 'node:path';
import { combineState, copy, hashState, loadState, openDevice, Random, saveState } from '@warpline/cuda-core';
import { AdamW, causalFilter, dense, Network, residual, sequential } from '@warpline/nn';
import {
  describeDevices,
  describeRuns,
  expectClose,
  expectSame,
  seeded,
  temporaryFolder,
} from '@warpline/testing';
import { expect, it } from 'vitest';

const layers = sequential(
  dense(12, { activation: 'tanh' }),
  residual(causalFilter(3)),
  dense(2, { name: 'out' }),
);

// With half the squared output as its loss, a network learns to give zero.
function learner(device, seed) {
  const net = new Network(device, layers, { inputs: 4, seed });
  const target = net.clone();
  const learningRate = { from: 0.03, to: 0.01, steps: 40 };
  const adam = new AdamW(net, {
    learningRate,
    clipNorm: 1,
    target: { network: target, rate: 0.1, average: true },
  });
  const random = new Random(device, seed);
  const pass = net.bind(device.tensor('f32', [6, 5, 4]));
  const step = () => {
    random.normal(pass.input);
    pass.forward();
    copy(pass.output, pass.outputGrad);
    pass.backward();
    adam.step();
  };
  return { pass, step, all: combineState({ net, target, adam, random }) };
}

describeDevices('a network', (device) => {
  it('starts uniform in ±1/√inputs, with filters at zero, alike on every device', () => {
    const wide = sequential(dense(64), causalFilter(2));
    const net = new Network(device, wide, { inputs: 100, seed: 5 });
    for (const name of ['layer0.weight', 'layer0.bias']) {
      const values = net.parameters[name].readSync();
      for (const extreme of [Math.max(...values), -Math.min(...values)]) {
        expect(extreme).toBeGreaterThan(0.08);
        expect(extreme).toBeLessThanOrEqual(Math.fround(0.1));
      }
    }
    expectSame(net.parameters['layer1.weight'].readSync(), new Float32Array(128));
    using cpu = openDevice('cpu');
    expectSame(new Network(cpu, wide, { inputs: 100, seed: 5 }).weights.readSync(), net.weights.readSync());
    expect(new Network(cpu, wide, { inputs: 100, seed: 6 }).weights.readSync()).not.toEqual(
      net.weights.readSync(),
    );
  });

  it('gets distinct weights without a seed, in an order that cloning does not disturb', () => {
    const [plain, withClone] = [false, true].map((clones) => {
      using fresh = openDevice(device.id);
      const first = new Network(fresh, layers, { inputs: 4 });
      if (clones) first.clone();
      return [first, new Network(fresh, layers, { inputs: 4 })].map((net) => net.weights.readSync());
    });
    expect(plain[0]).not.toEqual(plain[1]);
    expect(withClone).toEqual(plain);
  });

  it('names its parameters, and its custom layers’ state', () => {
    const duty = device.tensor('f32', [2]);
    const custom = { name: 'winners', forward() {}, backward() {}, state: () => ({ duty }) };
    const net = new Network(device, sequential(layers, custom), { inputs: 4 });
    expect(Object.fromEntries(Object.entries(net.state()).map(([name, { shape }]) => [name, shape]))).toEqual(
      {
        'layer0.weight': [4, 12],
        'layer0.bias': [12],
        'layer1.weight': [3, 12],
        'out.weight': [12, 2],
        'out.bias': [2],
        'winners.duty': [2],
      },
    );
  });

  it('has clones with weights of their own', () => {
    const net = new Network(device, layers, { inputs: 4, seed: 1 });
    const [start, clone] = [net.weights.readSync(), net.clone()];
    net.weights.write(seeded(1).floats(start.length));
    expectSame(clone.weights.readSync(), start);
    clone.copyFrom(net);
    expectSame(clone.weights.readSync(), net.weights.readSync());
    expect(() => clone.copyFrom(new Network(device, layers, { inputs: 5 }))).toThrow(/must have the layers/);
  });

  it.each([
    [/layers/, (seed) => dense(3, { activation: ['relu', 'tanh'][seed] })],
    [/custom/, (k) => sequential(dense(3), { forward() {}, backward() {}, settings: () => ({ k }) })],
  ])('refuses a file saved with other %s, and changes nothing', async (cause, layerOf) => {
    const path = join(temporaryFolder(), 'net.safetensors');
    const [saved, net] = [0, 1].map((seed) => new Network(device, layerOf(seed), { inputs: 2, seed }));
    const before = net.weights.readSync();
    await saveState(path, saved);
    await expect(loadState(path, net)).rejects.toThrow(cause);
    expectSame(net.weights.readSync(), before);
  });
});

describeRuns('training', (device, run) => {
  it('lowers the loss', () => {
    const { pass, step } = learner(device, 1);
    const [first, last] = [1, 80].map((steps) => {
      run(step, steps);
      return Math.hypot(...pass.output.readSync());
    });
    expect(last).toBeLessThan(first / 8);
  });

  it('goes on after a load as if it had never stopped, and the file loads on the CPU', async () => {
    const path = join(temporaryFolder(), 'run.safetensors');
    const [unbroken, resumed] = [learner(device, 1), learner(device, 2)];
    run(unbroken.step, 4);
    const savedHash = await hashState(unbroken.all);
    await saveState(path, unbroken.all);
    await loadState(path, resumed.all);
    for (let step = 0; step < 5; step++) unbroken.step();
    run(resumed.step, 5);
    expect(await hashState(resumed.all)).toBe(await hashState(unbroken.all));

    using cpu = openDevice('cpu');
    const elsewhere = learner(cpu, 3);
    await loadState(path, elsewhere.all);
    expect(await hashState(elsewhere.all)).toBe(savedHash);
  });
});

describeDevices('initialScale', (device) => {
  it("multiplies one layer's initial weights, and leaves the others", () => {
    const [plain, scaled] = [1, 0.01].map((initialScale) =>
      new Network(device, sequential(dense(2, { initialScale }), dense(1)), {
        inputs: 3,
        seed: 1,
      }).weights.readSync(),
    );
    expectClose(
      scaled,
      plain.map((weight, index) => (index < 8 ? 0.01 * weight : weight)),
    );
  });
});
