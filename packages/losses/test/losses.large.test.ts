import { openDevice, sizeOf } from '@warpline/cuda-core';
import {
  binaryCrossEntropy,
  computeLosses,
  regimeWeights,
  smoothness,
  softmaxCrossEntropy,
} from '@warpline/losses';
import { describeDevices, expectClose, expectSame, isEmulated, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { EVERY_LOSS, Problem } from './cases.ts';

describeDevices('large losses', (device) => {
  test.each(EVERY_LOSS)('%s, over many blocks', (_, caseOf) => {
    const problem = new Problem(device, [20, isEmulated ? 101 : 1001, 7]);
    const chosen = caseOf(problem);
    const [gradient, loss] = [device.tensor('f32', problem.input.shape), device.tensor('f32', [1])];
    computeLosses([{ ...chosen.term, gradient, loss }]);
    expectClose(loss.readSync(), [chosen.loss(problem.values)]);
    problem.expectGradient(gradient, chosen.loss);
    problem.expectExtras(chosen);
  });

  // The other tests hold the CPU to the definitions, which are too slow to check every element of these.
  function expectAsOnCpu(shape, form, casesOf) {
    using cpu = openDevice('cpu');
    const [found, expected] = [device, cpu].map((each) => {
      const problem = new Problem(each, shape, form);
      const [gradient, total] = [problem.upload(problem.matrix(() => 1e-6)), each.tensor('f32', [1])];
      const terms = casesOf(problem).map(({ term }) => ({ ...term, gradient, accumulate: true }));
      computeLosses(terms, { total });
      return [total, gradient, terms[0].raw ?? total].flatMap((tensor) => Array.from(tensor.readSync()));
    });
    expectClose(found, expected, { relative: 1e-4, absolute: 1e-8 });
  }

  test.runIf(device.kind === 'cuda').each(EVERY_LOSS)('%s, in a launch of its own', (name, caseOf) => {
    const form = name.includes('all') ? { weighted: false } : { views: true };
    expectAsOnCpu([11, 101, 59], form, (problem) => [caseOf(problem)]);
  });

  test.runIf(device.kind === 'cuda').each([
    ['time-major', [29, 4801, 3], false],
    ['time-major', [13, isEmulated ? 2800 : 56_001, 3], false],
    ['time-major', [19, 4801, 3], true],
    ['time-major', [18_001, 5, 3], true],
    ['batch-major', [7001, 13, 3], false],
  ])('%s smoothness of %j, weighted: %s', (layout, shape, isWeighted) => {
    using cpu = openDevice('cpu');
    const values = seeded(1).floats(sizeOf(shape));
    const [found, expected] = [device, cpu].map((each) => {
      const [logits, lambda] = [each.from(values, shape), each.from(Float32Array.of(1, 2, 3))];
      const sampleWeights = isWeighted
        ? each.from(
            seeded(2)
              .floats(values.length / 3)
              .map(Math.abs),
            shape.slice(0, 2),
          )
        : undefined;
      const [gradient, raw, loss] = [shape, [3], [1]].map((axes) => each.tensor('f32', axes));
      for (const accumulate of [false, true])
        smoothness({ logits, lambda, layout, gradient, raw, loss, accumulate, sampleWeights });
      return [gradient, raw, loss].map((tensor) => tensor.readSync());
    });
    for (const [index, results] of found.entries())
      expectClose(results, expected[index], { absolute: 1e-10 });
  });

  test.runIf(device.kind === 'cuda').each([40, 100, 300, 9001])(
    'a softmax over %i classes, between other terms',
    (classes) => {
      expectAsOnCpu([2, 3, classes], {}, (problem) => [
        problem.huber(),
        problem.softmaxCrossEntropy(),
        problem.softLabels(),
        problem.binaryCrossEntropy(),
      ]);
    },
  );

  test.runIf(device.kind === 'cuda').each([
    [30_001, 5],
    [7001, 20],
    [3001, 51],
    [300_001, 4],
    [1101, 1000],
    [29, 40_001],
  ])('a softmax of %i rows of %i classes', (rows, classes) => {
    const shape = [isEmulated ? Math.ceil(rows / 20) : rows, classes];
    using cpu = openDevice('cpu');
    const [values, indices] = [seeded(1).floats(sizeOf(shape)), seeded(2).integers(shape[0], classes + 1)];
    const [found, expected] = [device, cpu].map((each) => {
      const [logits, labels] = [each.from(values, shape), each.from(indices.map((index) => index - 1))];
      const [gradient, loss] = [each.tensor('f32', shape), each.tensor('f32', [1])];
      softmaxCrossEntropy({ logits, labels, gradient, loss });
      return [gradient.readSync(), loss.readSync()];
    });
    for (const [index, results] of found.entries())
      expectClose(results, expected[index], { absolute: 1e-11 });
  });

  test.runIf(device.kind === 'cuda').each([
    [701, 32],
    [301, 4],
    [301, 7],
    [11, 200],
  ])('soft labels of 3 × %i rows of %i classes are all counted', (rows, classes) => {
    expectAsOnCpu([3, rows, classes], {}, (problem) => [problem.softLabels()]);
  });

  test.runIf(device.kind === 'cuda')('a loss without weights takes views', () => {
    expectAsOnCpu([3, 701, 13], { views: true, weighted: false }, (problem) => [problem.huber()]);
  });

  test('a gradient alone is divided by the number of labels, every time', () => {
    const labels = device.from(new Int32Array(4000).fill(-1, 1000));
    const [logits, gradient] = [0, 1].map(() => device.tensor('f32', [4000, 2]));
    for (const _ of [1, 2]) {
      softmaxCrossEntropy({ logits, labels, gradient });
      expectClose(gradient.rows(999, 1001).readSync(), [-0.5 / 1000, 0.5 / 1000, 0, 0]);
    }
  });

  test('regime weights of many rows', () => {
    const rows = isEmulated ? 5001 : 200_001;
    const shares = new Float32Array(3 * rows).map((_, index) => index % 1009);
    const [regimes, output] = [device.from(shares, [rows, 3]), device.tensor('f32', [rows + 3])];
    regimeWeights({ regimes, output: output.rows(0, rows), trending: 1, ranging: 2, volatile: 3 });
    const mixed = (row) => shares[3 * row] + 2 * shares[3 * row + 1] + 3 * shares[3 * row + 2];
    expectSame(
      output.readSync(),
      new Float32Array(rows + 3).map((_, row) => (row < rows ? mixed(row) : 0)),
    );
  });

  test('a large binary cross-entropy skips masked labels, and names the first bad one', () => {
    const size = 2 ** 16 + 3;
    const [logits, gradient, loss] = [[size], [size], [1]].map((shape) => device.tensor('f32', shape));
    const labels = new Float32Array(size).fill(NaN, 2).with(-1, 1).with(-2, 1);
    binaryCrossEntropy({ logits, labels: device.from(labels), gradient, loss });
    expectClose(loss.readSync(), [Math.LN2]);
    expectClose(
      gradient.readSync(),
      labels.map((label) => (0.5 - label) / 4 || 0),
    );
    binaryCrossEntropy({ logits, labels: device.from(labels.with(40_001, 2).with(-1, 2)), gradient });
    expect(() => device.synchronizeSync()).toThrow(/40001/);
  });

  test('classes with a logit of -Infinity take no part, however many there are', () => {
    const logits = new Float32Array(9001).fill(-Infinity).fill(2, 8999);
    const [gradient, loss] = [device.tensor('f32', [1, 9001]), device.tensor('f32', [1])];
    const labels = device.from(Int32Array.of(9000));
    softmaxCrossEntropy({ logits: device.from(logits, [1, 9001]), labels, gradient, loss });
    expectClose(loss.readSync(), [Math.LN2]);
    expectClose(gradient.readSync(), new Float32Array(9001).with(8999, 0.5).with(9000, -0.5));
  });

  test.each([
    [37, 2000, 3],
    [40, 64, 32],
    [3, 2, 20_001],
  ])('smoothness of [%i, %i, %i], with many partial sums', (...shape) => {
    const problem = new Problem(device, shape, { weighted: false });
    const chosen = problem.smoothness();
    const { kind: _, ...options } = chosen.term;
    const gradient = device.tensor('f32', shape);
    smoothness({ ...options, gradient });
    problem.expectGradient(gradient, chosen.loss);
    problem.expectExtras(chosen);
  });

  test.skipIf(isEmulated)('masked means agree when branches compete for the device', () => {
    const problem = new Problem(device, [32, 2048, 3]);
    const { term } = problem.binaryCrossEntropy();
    const outputs = Array.from({ length: 4 }, () => ({
      gradient: device.tensor('f32', problem.input.shape),
      loss: device.tensor('f32', [1]),
    }));
    const [alone, ...branches] = outputs.map((output) => () => computeLosses([{ ...term, ...output }]));
    alone();
    using graph = device.capture(() => device.fork(...branches));
    graph.launch(device.kind === 'cuda' ? 2000 : 2);
    for (const { gradient, loss } of outputs.slice(1)) {
      expectSame(gradient.readSync(), outputs[0].gradient.readSync());
      expect(loss.readSync()).toEqual(outputs[0].loss.readSync());
    }
  });
});
