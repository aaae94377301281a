// The packages together, used as a newcomer would. The last test compiles this file, to check its types.
import { spawnSync } from 'node:child_process';
import { copy, type Device, openDevice, Random, type Tensor } from '@warpline/cuda-core';
import { doubleDqn } from '@warpline/losses';
import { AdamW, dense, Network, sequential } from '@warpline/nn';
import { SumTree } from '@warpline/per-tree';
import { ReplayBuffer } from '@warpline/replay-buffer';
import { describeDevices, describeRuns, expectSame } from '@warpline/testing';
import { KWinners, topk } from '@warpline/topk';
import { expect, expectTypeOf, test } from 'vitest';

// Learns a reward that equals the first number of the observation, whatever the action.
function loopOn(device: Device) {
  const buffer = new ReplayBuffer(device, {
    capacity: 1_000_000,
    seed: 1,
    fields: {
      obs: { dtype: 'f32', shape: [128], store: 'bf16' },
      action: { dtype: 'i32' },
      reward: { dtype: 'f32' },
    },
    prioritized: { alpha: 0.6, epsilon: 1e-6, beta: { from: 0.4, to: 1, steps: 100_000 } },
  });
  const batch = buffer.createBatch(256);
  const [obs, reward] = [device.tensor('f32', [128]), device.tensor('f32', [1])];
  const [action, tdErrors] = [device.tensor('i32', [1]), device.tensor('f32', [256])];
  const random = new Random(device, 2);
  const net = new Network(device, dense(2), { inputs: 128, seed: 0 });
  const pass = net.bind(batch.fields.obs);
  const adam = new AdamW(net, { weightDecay: 0 });

  function observe() {
    random.normal(obs);
    random.integers(action, { high: 2 });
    copy(obs.columns(0, 1), reward);
  }

  function learn(drawn: typeof batch, errors: Tensor<'f32'>) {
    pass.forward();
    doubleDqn({
      q: pass.output,
      nextQ: pass.output,
      nextTargetQ: pass.output,
      actions: drawn.fields.action,
      rewards: drawn.fields.reward,
      discounts: 0,
      sampleWeights: drawn.weights,
      gradient: pass.outputGrad,
      tdErrors: errors,
    });
    pass.backward();
    adam.step();
  }

  function step() {
    observe();
    buffer.add({ obs, action, reward });
    buffer.sample(batch);
    learn(batch, tdErrors);
    buffer.updatePriorities(batch, tdErrors);
  }
  return { buffer, batch, net, step };
}

describeDevices('the whole API', ({ id }) => {
  test('picks the best scores, and a graph sees a later write', async () => {
    using device = openDevice(id);
    const scores = device.from(new Float32Array([3, 2, 3, 1]));
    const mask = device.tensor('u8', [4]);
    topk(scores, 2, { mask });
    expect(await mask.read()).toEqual(Uint8Array.of(1, 0, 1, 0));

    const graph = device.capture(() => topk(scores, 2, { mask }));
    scores.write([0, 1, 2, 3]);
    graph.launch();
    const into = new Uint8Array(4);
    await mask.read(into);
    expectSame(into, [0, 0, 1, 1]);
    expect(mask.readSync()).toEqual(into);

    expectTypeOf(scores).toEqualTypeOf<Tensor<'f32'>>();
    expectTypeOf(await mask.read()).toEqualTypeOf<Uint8Array>();
    // @ts-expect-error A mask is u8.
    expect(() => topk(scores, 2, { mask: scores })).toThrow(/mask/);
  });

  test('draws from a tree', async () => {
    using device = openDevice(id);
    const tree = new SumTree(device, { capacity: 5, seed: 1 });
    const [indices, priorities] = [device.from(Int32Array.of(0, 3)), device.from(Float32Array.of(3, 1))];
    const drawn = device.tensor('i32', [4]);
    tree.set(indices, priorities);
    tree.sample(drawn);
    expect(await tree.total()).toBe(4);
    expectSame(await drawn.read(), [0, 0, 0, 3]);
  });

  test('learns from replay in 10,000 launches of one graph', async () => {
    using device = openDevice(id);
    const { buffer, net, step } = loopOn(device);
    device.capture(step).launch(10_000);
    await device.synchronize();
    expect(await buffer.size()).toBe(10_000);
    const weights = await net.parameters['layer0.weight'].read();
    const errors = weights.map((weight, index) => Math.abs(weight - (index < 2 ? 1 : 0)));
    expect(Math.max(...errors)).toBeLessThan(0.05);
  });

  test('gives the same bits from a graph as from direct calls', async () => {
    using device = openDevice(id);
    const [launched, called] = [loopOn(device), loopOn(device)];
    device.capture(launched.step).launch(200);
    for (let call = 0; call < 200; call++) called.step();
    expectSame(await launched.net.weights.read(), await called.net.weights.read());
    expect((await launched.batch.read()).fields).toEqual((await called.batch.read()).fields);
    expectSame(await launched.batch.weights.read(), await called.batch.weights.read());
  });

  test('types rows and batches from the fields', async () => {
    using device = openDevice(id);
    const { buffer, batch } = loopOn(device);
    const obs = new Float32Array(128);
    buffer.add({ obs, action: 1, reward: 0.5 });
    buffer.sample(batch);
    const rows = await batch.read();
    expectSame(rows.fields.reward, Array(256).fill(0.5));

    expectTypeOf(batch.fields.obs).toEqualTypeOf<Tensor<'f32'>>();
    expectTypeOf(batch.fields.action).toEqualTypeOf<Tensor<'i32'>>();
    expectTypeOf(batch.indices).toEqualTypeOf<Tensor<'i32'>>();
    expectTypeOf(batch.weights).toEqualTypeOf<Tensor<'f32'>>();
    expectTypeOf(batch.returns).toEqualTypeOf<undefined>();
    expectTypeOf(rows.fields.action).toEqualTypeOf<Int32Array>();
    // @ts-expect-error There is no such field.
    expect(batch.fields.next).toBeUndefined();
    // @ts-expect-error Every field is needed.
    expect(() => buffer.add({ obs, action: 1 })).toThrow(/reward/);
    // @ts-expect-error An action is i32.
    expect(() => buffer.add({ obs, action: device.tensor('f32', [1]), reward: 0 })).toThrow(/action/);
  });
});

describeRuns('packages together', (device, run) => {
  test('k-winners is a layer of a network', () => {
    const layers = sequential(dense(3, { bias: false }), new KWinners(device, { units: 3, k: 1 }));
    const net = new Network(device, layers, { inputs: 1 });
    net.weights.write(Array.from({ length: net.weights.size }, (_, index) => [1, 3, 2][index] ?? 0));
    const pass = net.bind(device.from(Float32Array.of(2), [1, 1]));
    pass.outputGrad.write([5, 6, 7]);
    run(() => {
      pass.forward();
      pass.backward();
    });
    expectSame(pass.output.readSync(), [0, 6, 0]);
    expectSame(net.parameterGradients['layer0.weight'].readSync(), [0, 12, 0]);
  });

  test('training a network leaves the duty cycles of its clone alone', () => {
    const winners = new KWinners(device, { units: 2, k: 1, boostStrength: 5 });
    const net = new Network(device, winners, { inputs: 2 });
    const target = net.clone();
    const pass = net.bind(device.from(Float32Array.of(2, 1), [1, 2]));
    run(() => pass.forward());
    expectSame(winners.duty.readSync(), [1, 0]);
    expect([...target.state()['layer0.duty'].readSync()]).toEqual([0.5, 0.5]);
    run(() => target.copyFrom(net));
    expect([...target.state()['layer0.duty'].readSync()]).toEqual([1, 0]);
  });

  test('of several faults the earliest is reported, once', () => {
    const tree = new SumTree(device, { capacity: 2 });
    const slots = device.from(Int32Array.from({ length: 3000 }, (_, index) => (index < 777 ? 0 : 2)));
    const [found, drawn] = [device.tensor('f32', [3000]), device.tensor('i32', [1])];
    run(() => {
      tree.get(slots, found);
      tree.sample(drawn);
    }, 2);
    expect(() => device.synchronizeSync()).toThrow(/SumTree.get.*\b777\b/);
    expect(tree.totalSync()).toBe(0);
  });
});

// A bundle has no compiler.
test.skipIf(process.env.WARPLINE_BUNDLED)('this file compiles as strict TypeScript', () => {
  const flags =
    '--noEmit --strict --skipLibCheck --allowImportingTsExtensions --module nodenext --types node';
  const command = ['node_modules/typescript/bin/tsc', ...flags.split(' '), 'test/whole-example.test.ts'];
  const { stdout, status } = spawnSync(process.execPath, command, { encoding: 'utf8' });
  expect({ stdout, status }).toEqual({ stdout: '', status: 0 });
});
