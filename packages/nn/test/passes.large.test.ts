import { fill } from '@warpline/cuda-core';
import { describeDevices, expectSame, hasRoom, isEmulated, seeded } from '@warpline/testing';
import { expect, it } from 'vitest';
import {
  build,
  expectMatchesReference,
  expectNear,
  forecaster,
  referenceFor,
  writeOutputGrad,
} from './support/networks.ts';

function randomSpecs(random, inputs, depth) {
  const widthOf = () => 1 + random.below([8, 40, 150][random.below(3)]);
  const specs = [];
  let width = inputs;
  for (let count = 1 + random.below(3); count > 0; count--) {
    const choice = random.below(depth > 0 ? 5 : 4);
    if (choice === 4) {
      specs.push({ residual: [...randomSpecs(random, width, depth - 1), { dense: width }] });
    } else if (choice === 3) {
      specs.push({ filter: 1 + random.below(20) });
    } else {
      width = widthOf();
      specs.push({
        dense: width,
        activation: ['none', 'tanh', 'sigmoid'][choice],
        bias: random.below(4) > 0,
      });
    }
  }
  return specs;
}

function trainOnce(device, specs, shape, precision) {
  const { net, input } = build(device, specs, shape, precision);
  const pass = net.bind(input, { inputGrad: true });
  writeOutputGrad(net, specs, pass);
  pass.forward();
  pass.backward();
  return { net, pass };
}

describeDevices('larger passes', (device) => {
  it.each(Array.from({ length: 40 }, (_, seed) => seed))('match float64 for random network %i', (seed) => {
    const random = seeded(seed);
    const shape = [1 + random.below(12), 1 + random.below(40), 1 + random.below(70)];
    const specs = randomSpecs(random, shape[2], 2);
    const { net, pass } = trainOnce(device, specs, shape, seed % 2 ? 'tf32' : 'f32');
    expectNear(pass.inputGrad.readSync(), expectMatchesReference(net, specs, pass), seed % 2 ? 2e-3 : 2e-5);
  });

  it.skipIf(isEmulated)('match float64 at the trainer’s size, with the same bits on every launch', () => {
    const specs = forecaster({ keepFirst: 70, selects: true });
    const { net, pass } = trainOnce(device, specs, [256, 32, 64], 'tf32');
    expectMatchesReference(net, specs, pass);
    const first = net.gradients.readSync();
    using graph = device.capture(() => {
      pass.forward();
      pass.backward();
    });
    for (let launch = 0; launch < 10; launch++) {
      graph.launch(2);
      expectSame(net.gradients.readSync(), first);
    }
  });

  // The batches reach several kernels, and on a real card both sizes of packed tile.
  it.runIf(device.kind === 'cuda').each(isEmulated ? [5, 70, 530] : [70, 2100, 9100])(
    'match float64 for wide layers on %i rows, and give a row the same bits as on its own',
    (rows) => {
      const specs = [{ dense: 260, activation: 'tanh' }, { dense: 259 }];
      const { net, input } = build(device, specs, [rows, 132]);
      const pass = net.bind(input);
      const checked = [0, rows >> 1, rows - 1];
      const rowsOf = (tensor) =>
        Float32Array.from(checked.flatMap((row) => [...tensor.rows(row, row + 1).readSync()]));
      for (const row of checked) pass.outputGrad.rows(row, row + 1).write(seeded(row).floats(259));
      const alone = net.bind(device.from(rowsOf(input), [3, 132]));
      alone.outputGrad.write(rowsOf(pass.outputGrad));
      alone.forward();
      pass.forward();
      pass.backward();
      expectSame(rowsOf(pass.output), alone.output.readSync());
      expectMatchesReference(net, specs, alone);
    },
  );

  it.runIf(device.kind === 'cuda' && hasRoom(device, 19))('reach rows past 2^31 elements', () => {
    const [rows, specs] = [2 ** 25 + 5, [{ dense: 2 }]];
    const { net, input: last } = build(device, specs, [5, 64]);
    using input = device.tensor('f32', [rows, 64]);
    input.rows(rows - 5).write(last.readSync());
    using pass = net.bind(input);
    fill(pass.outputGrad.rows(rows - 5), 1);
    pass.forward();
    pass.backward();
    const { output, backward, gradients, tolerance } = referenceFor(net, specs, last);
    backward(new Float64Array(10).fill(1));
    expectNear(pass.output.rows(rows - 5).readSync(), output, tolerance);
    expectNear(net.gradients.readSync(), gradients, tolerance);
    expect(input.size).toBeGreaterThan(2 ** 31);
  });
});
