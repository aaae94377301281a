import { DeviceFault, fill } from '@warpline/cuda-core';
import { AdamW, dense, Network, TargetUpdate } from '@warpline/nn';
import { describeDevices, describeRuns, expectClose, expectSame, seeded } from '@warpline/testing';
import { expect, it } from 'vitest';
import { normOf, referenceSteps } from './support/adamw.ts';

const networkOf = (device, size, seed = 1) =>
  new Network(device, dense(size, { bias: false }), { inputs: 1, seed });

describeRuns('AdamW', (device, run) => {
  const custom = {
    learningRate: 0.05,
    beta1: 0.5,
    beta2: 0.9,
    epsilon: 0.01,
    weightDecay: 0.3,
    clipNorm: 2,
  };

  it.each([
    [1, {}],
    [9731, custom],
    [26_001, { learningRate: 0.05, beta1: 0, beta2: 0, clipNorm: 1000 }],
    [300_003, custom],
  ])('matches float64 on %i weights with %o', (size, options) => {
    const net = networkOf(device, size);
    const start = net.weights.readSync();
    const adam = new AdamW(net, options);
    const gradients = [1, 0.001, 30].map((scale, seed) => seeded(seed).floats(size, -scale, scale));
    for (const gradient of gradients) {
      net.gradients.write(gradient);
      run(() => adam.step());
    }
    expectClose(
      net.weights.readSync(),
      referenceSteps(start, gradients, options, () => options.learningRate ?? 1e-3),
    );
    expectClose(adam.gradientNorm.readSync(), [normOf(gradients[2])]);
    expectSame(net.gradients.readSync(), gradients[2]);
    expectSame(adam.steps.readSync(), [3]);
  });

  it.each([
    [{ from: 0.4, to: 0.1, steps: 3 }, [0.4, 0.3, 0.2, 0.1, 0.1]],
    [{ from: 0.4, to: 0, steps: 3, curve: 'cosine', warmup: 2 }, [0.2, 0.4, 0.4, 0.3, 0.1, 0, 0]],
  ])('follows the schedule %o, and starts again after reset', (learningRate, rates) => {
    const net = networkOf(device, 5);
    const adam = new AdamW(net, { learningRate });
    const gradients = rates.map(() => seeded(1).floats(5));
    net.gradients.write(gradients[0]);
    for (let round = 0; round < 2; round++) {
      const expected = referenceSteps(net.weights.readSync(), gradients, {}, (done) => rates[done]);
      run(() => adam.step(), rates.length);
      expectClose(net.weights.readSync(), expected);
      run(() => adam.reset());
    }
  });

  it.each([
    [7, NaN],
    [26_001, Infinity],
    [40_003, -Infinity],
    [7, 1e30],
  ])('changes nothing when one of %i gradients is %d', (size, bad) => {
    const net = networkOf(device, size);
    const target = networkOf(device, size, 2);
    const adam = new AdamW(net, { target: { network: target } });
    const { firstMoments, secondMoments, steps } = adam.state();
    const read = () =>
      [net.weights, target.weights, firstMoments, secondMoments, steps].flatMap((t) => [...t.readSync()]);
    const before = read();
    net.gradients.write(seeded(1).floats(size).with(-1, bad));
    run(() => adam.step());
    expect(() => device.synchronizeSync()).toThrow(/AdamW\.step/);
    expectSame(read(), before);
    expectSame(adam.skipped.readSync(), [1]);
    fill(net.gradients, 1);
    run(() => adam.step());
    expectSame(steps.readSync(), [1]);
  });

  it('clips gradients whose squares are too large for f32', () => {
    const net = networkOf(device, 2);
    const gradients = [new Float32Array([3e30, -4e30])];
    const expected = referenceSteps(net.weights.readSync(), gradients, { clipNorm: 1 }, () => 1e-3);
    const adam = new AdamW(net, { clipNorm: 1 });
    net.gradients.write(gradients[0]);
    run(() => adam.step());
    expectClose(net.weights.readSync(), expected);
  });

  it('reads a rate from a tensor, and faults on a bad one', () => {
    const [weights, gradients, learningRate] = [1, 2, 0.25].map((value) =>
      device.from(new Float32Array([value])),
    );
    const adam = new AdamW({ weights, gradients }, { learningRate, weightDecay: 0 });
    run(() => adam.step());
    learningRate.write([NaN]);
    run(() => adam.step());
    expect(() => device.synchronizeSync()).toThrow(DeviceFault);
    expectClose(weights.readSync(), [0.75]);
  });

  it.each([
    [{ rate: 0.25 }, [0.25, 0.25, 0.25, 0.25]],
    [{ every: 3 }, [0, 0, 1, 0, 0, 1, 0]],
    [{ rate: 0.3, average: true }, [1, 1 / 2, 1 / 3, 0.3, 0.3]],
    [{ rate: 0, average: true, every: 2 }, [0, 1, 0, 1 / 2, 0, 1 / 3]],
  ])('moves a target by %o, as TargetUpdate does', (options, rates) => {
    const [net, fused, alone] = [1, 2, 2].map((seed) => networkOf(device, 300, seed));
    const adam = new AdamW(net, { learningRate: 0.1, target: { network: fused, ...options } });
    const update = new TargetUpdate(net, { network: alone, ...options });
    net.gradients.write(seeded(1).floats(300));
    let expected = Float64Array.from(fused.weights.readSync());
    for (const rate of rates) {
      run(() => {
        adam.step();
        update.step();
      });
      const live = net.weights.readSync();
      expected = expected.map((weight, index) => (1 - rate) * weight + rate * live[index]);
      for (const { weights } of [fused, alone])
        (rate === 1 ? expectSame : expectClose)(weights.readSync(), expected);
    }
  });
});

// Without clusters, these few blocks exchange the norm through global memory. The emulator runs them one at a time, so
// there the first must also compute the others' parts.
describeDevices(
  'AdamW in several blocks',
  (device) => {
    it('clips by the norm of all of them, step after step', () => {
      const net = networkOf(device, 5001);
      const gradients = [1, 2].map((seed) => seeded(seed).floats(5001));
      const options = { learningRate: 0.05, epsilon: 0.01, clipNorm: 2 };
      const expected = referenceSteps(net.weights.readSync(), gradients, options, () => 0.05);
      const adam = new AdamW(net, options);
      for (const gradient of gradients) {
        net.gradients.write(gradient);
        adam.step();
      }
      expectClose(net.weights.readSync(), expected);
      expectClose(adam.gradientNorm.readSync(), [normOf(gradients[1])]);
    });
  },
  { portable: true },
);

describeDevices('optimizer options', (device) => {
  const net = networkOf(device, 3);

  it.each([
    [{ lr: 0.1 }, /unknown key 'lr'/],
    [{ learningRate: -1 }, /learningRate must be/],
    [{ learningRate: { from: 1, to: 0 } }, /learningRate\.steps must be/],
    [{ beta2: 1 }, /beta2 must be .* below 1/],
    [{ clipNorm: 0 }, /clipNorm must be/],
    [{ target: { network: net } }, /must be a clone/],
    [{ target: { network: networkOf(device, 4) } }, /must have the layers/],
    [{ target: { network: net.clone(), average: true } }, /rate must be given/],
  ])('are checked %#', (options, message) => {
    expect(() => new AdamW(net, options)).toThrow(message);
  });
});
