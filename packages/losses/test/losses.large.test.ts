import { computeLosses, smoothness } from '@warpline/losses';
import { describeDevices, expectClose, expectSame, isEmulated } from '@warpline/testing';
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
