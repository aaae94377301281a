import { binaryCrossEntropy, doubleDqn, huber, smoothness, softmaxCrossEntropy } from '@warpline/losses';
import { describeRuns, expectClose } from '@warpline/testing';
import { describe, test } from 'vitest';
import { EVERY_LOSS, Problem } from './cases.ts';

const losses = { binaryCrossEntropy, doubleDqn, huber, smoothness, softmaxCrossEntropy };

const FORMS = [
  [[1, 1, 1], {}],
  [[5, 3, 3], { views: true }],
  [[7, 4, 5], { weighted: false, accumulate: true }],
  [[9, 61, 11], { views: true, accumulate: true }],
  [[11, 348, 3], { weighted: false }],
  [[2, 3, 1301], {}],
];

describeRuns('values and gradients', (device, run) => {
  describe.each(EVERY_LOSS)('%s', (_, caseOf) => {
    test.each(FORMS)('match central differences at %j %j', (shape, { accumulate = false, ...form }) => {
      const problem = new Problem(device, shape, form);
      const chosen = caseOf(problem);
      const { kind, ...options } = chosen.term;
      const earlier = 1 / problem.rows;
      const [gradient, loss] = [problem.upload(problem.matrix(() => earlier)), device.tensor('f32', [])];
      const weight = accumulate ? device.from(new Float32Array([0.75])) : 0.75;
      run(() => losses[kind]({ ...options, gradient, loss, weight, accumulate }), accumulate ? 1 : 2);
      const weighted = (input) => 0.75 * chosen.loss(input);
      expectClose(loss.readSync(), [weighted(problem.values)]);
      problem.expectGradient(gradient, weighted, accumulate ? earlier : 0);
      problem.expectExtras(chosen);
    });

    test('each output can be asked for alone', () => {
      const problem = new Problem(device, [6, 100, 2], { weighted: false });
      const chosen = caseOf(problem);
      const { kind, raw, tdErrors, ...options } = chosen.term;
      const [gradient, loss] = [device.tensor('f32', [6, 100, 2]), device.tensor('f32', [1])];
      run(() => {
        losses[kind]({ ...options, gradient });
        losses[kind]({ ...options, loss });
        if (raw || tdErrors) losses[kind]({ ...options, ...(raw ? { raw } : { tdErrors }) });
      });
      expectClose(loss.readSync(), [chosen.loss(problem.values)]);
      problem.expectGradient(gradient, chosen.loss);
      problem.expectExtras(chosen);
    });
  });
});
