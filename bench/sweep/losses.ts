import type { Device, Tensor } from '@warpline/cuda-core';
import {
  binaryCrossEntropy,
  doubleDqn,
  huber,
  regimeWeights,
  smoothness,
  softmaxCrossEntropy,
} from '@warpline/losses';
import { expectClose, type Prepared } from '@warpline/testing/bench';
import { type Case, type Layout, matrixCase, type Operation, operation } from './operation.ts';
import { checked, expectRows, matrix, total, uniform, zeros } from './tensors.ts';

type Floats = Tensor<'f32'>;

/** A loss by its definition: the mean of `count` terms, and the derivative of their sum by an element. */
interface Definition {
  readonly count: number;
  sum(): number;
  slope(index: number): number;
}

function lossOf(
  gradient: Floats,
  run: (outputs: { gradient: Floats; loss: Floats }) => void,
  define: () => Definition,
): Prepared {
  const loss = gradient.device.tensor('f32', [1]);
  const width = gradient.size / gradient.shape[0];
  return checked(
    () => run({ gradient, loss }),
    () => {
      const { count, sum, slope } = define();
      expectClose(loss.readSync(), [sum() / count], { relative: 1e-4 });
      const slopes = (row: number): number[] =>
        Array.from({ length: width }, (_, col) => slope(row * width + col) / count);
      expectRows(gradient, slopes, { relative: 1e-4, absolute: 1e-6 / count });
    },
  );
}

const floats = (device: Device, layout: Layout, low?: number, high?: number): Floats =>
  uniform(matrix(device, 'f32', layout), low, high);
const clipped = (error: number): number => Math.max(-1, Math.min(error, 1));
const huberOf = (error: number): number => clipped(error) * (error - clipped(error) / 2);
const sigmoid = (logit: number): number => 1 / (1 + Math.exp(-logit));

/** The operations of @warpline/losses. Each gives the loss and its gradient. */
export const operations: Record<string, Operation> = {
  huber: operation(
    (draws) => draws.layout(1, 1024),
    (device, layout) => {
      const [predictions, targets, gradient] = [0, 1, 2].map(() => floats(device, layout));
      return lossOf(
        gradient,
        (outputs) => huber({ predictions, targets, ...outputs }),
        () => {
          const [x, y] = [predictions.readSync(), targets.readSync()];
          return {
            count: x.length,
            sum: () => total(x.length, (at) => huberOf(x[at] - y[at])),
            slope: (at) => clipped(x[at] - y[at]),
          };
        },
      );
    },
  ),
  binaryCrossEntropy: operation(
    (draws) => draws.layout(1, 1024),
    (device, layout) => {
      const [logits, labels, gradient] = [
        floats(device, layout),
        floats(device, layout, 0, 1),
        floats(device, layout),
      ];
      return lossOf(
        gradient,
        (outputs) => binaryCrossEntropy({ logits, labels, meanOver: 'all', ...outputs }),
        () => {
          const [x, y] = [logits.readSync(), labels.readSync()];
          const term = (at: number): number => Math.log1p(Math.exp(x[at])) - x[at] * y[at];
          return { count: x.length, sum: () => total(x.length, term), slope: (at) => sigmoid(x[at]) - y[at] };
        },
      );
    },
  ),
  softmaxCrossEntropy: operation(
    (draws) => draws.layout(2, 65_536, 32, 2 ** 18),
    (device, layout) => {
      const { rows, cols } = layout;
      const [logits, gradient] = [floats(device, layout), floats(device, layout)];
      const labels = uniform(device.tensor('i32', [rows]), 0, cols);
      return lossOf(
        gradient,
        (outputs) => softmaxCrossEntropy({ logits, labels, ...outputs }),
        () => {
          const [x, y] = [logits.readSync(), labels.readSync()];
          const sums = Array.from(y, (_, row) => total(cols, (col) => Math.exp(x[row * cols + col])));
          const slope = (at: number, row = Math.floor(at / cols)): number =>
            Math.exp(x[at]) / sums[row] - Number(at % cols === y[row]);
          return {
            count: rows,
            sum: () => total(rows, (row) => Math.log(sums[row]) - x[row * cols + y[row]]),
            slope,
          };
        },
      );
    },
  ),
  softLabels: operation(
    (draws) => draws.layout(2, 65_536, 32, 2 ** 18),
    (device, layout) => {
      const { rows, cols } = layout;
      const [logits, labels, gradient] = [
        floats(device, layout),
        floats(device, layout, 0, 2 / cols),
        floats(device, layout),
      ];
      return lossOf(
        gradient,
        (outputs) => softmaxCrossEntropy({ logits, labels, ...outputs }),
        () => {
          const [x, y] = [logits.readSync(), labels.readSync()];
          const byRow = (term: (at: number) => number): number[] =>
            Array.from({ length: rows }, (_, row) => total(cols, (col) => term(row * cols + col)));
          const [logSums, labelSums] = [byRow((at) => Math.exp(x[at])).map(Math.log), byRow((at) => y[at])];
          const logShare = (at: number): number => x[at] - logSums[Math.floor(at / cols)];
          return {
            count: rows,
            sum: () => total(x.length, (at) => -y[at] * logShare(at)),
            slope: (at) => Math.exp(logShare(at)) * labelSums[Math.floor(at / cols)] - y[at],
          };
        },
      );
    },
  ),
  smoothness: operation(
    (draws) => {
      const [steps, { cols, margin }] = [draws.size(4, 256), draws.layout(1, 16)];
      const layout = draws.choice(['time-major', 'batch-major']);
      return {
        steps,
        batch: draws.rows(steps * cols, 32, 65_536),
        cols,
        margin,
        layout,
        fromLogits: draws.choice([true, false]),
      };
    },
    (device, { steps, batch, layout, fromLogits, ...columns }) => {
      const axes = layout === 'time-major' ? [steps, batch] : [batch, steps];
      const [input, gradient] = [0, 1].map(() => uniform(zeros(device, 'f32', axes, columns), 0, 1));
      const given = fromLogits ? { logits: input } : { probabilities: input };
      return lossOf(
        gradient,
        (outputs) => smoothness({ ...given, lambda: 1, layout, ...outputs }),
        () => {
          const p = fromLogits ? input.readSync().map(sigmoid) : input.readSync();
          const step = layout === 'time-major' ? batch * columns.cols : columns.cols;
          const change = (at: number): number =>
            Math.floor(at / step) % steps > 0 ? p[at] - p[at - step] : 0;
          return {
            count: (steps - 1) * batch,
            sum: () => total(p.length, (at) => change(at) * change(at)),
            slope: (at) => 2 * (change(at) - change(at + step)) * (fromLogits ? p[at] * (1 - p[at]) : 1),
          };
        },
      );
    },
  ),
  doubleDqn: operation(
    (draws) => draws.layout(2, 64, 32, 65_536),
    (device, layout) => {
      const { rows, cols } = layout;
      const [q, nextQ, nextTargetQ, gradient] = [0, 1, 2, 3].map(() => floats(device, layout));
      const [actions, rewards] = [
        uniform(device.tensor('i32', [rows]), 0, cols),
        uniform(device.tensor('f32', [rows])),
      ];
      return lossOf(
        gradient,
        (outputs) => doubleDqn({ q, nextQ, nextTargetQ, actions, rewards, discounts: 0.9, ...outputs }),
        () => {
          const [now, next, target, reward] = [q, nextQ, nextTargetQ, rewards].map((tensor) =>
            tensor.readSync(),
          );
          const taken = actions.readSync();
          const error = (row: number): number => {
            const values = next.subarray(row * cols, (row + 1) * cols);
            return (
              now[row * cols + taken[row]] -
              reward[row] -
              0.9 * target[row * cols + values.indexOf(Math.max(...values))]
            );
          };
          const slope = (at: number, row = Math.floor(at / cols)): number =>
            at % cols === taken[row] ? clipped(error(row)) : 0;
          return { count: rows, sum: () => total(rows, (row) => huberOf(error(row))), slope };
        },
      );
    },
  ),
  regimeWeights: operation(
    (draws) => draws.layout(3, 3),
    (device, layout) => {
      const [regimes, output] = [floats(device, layout, 0, 1), device.tensor('f32', [layout.rows])];
      return checked(
        () => regimeWeights({ regimes, output, trending: 1, ranging: 2, volatile: 3 }),
        () => {
          const shares = regimes.readSync();
          expectRows(output, (row) => [total(3, (col) => (col + 1) * shares[3 * row + col])]);
        },
      );
    },
  ),
};

const longSmoothness = (layout: string, fromLogits: boolean): Case => ({
  operation: 'smoothness',
  parameters: { steps: 255, batch: 65_537, cols: 3, margin: 0, layout, fromLogits },
});

/** Common and very large shapes. */
export const fixed: Case[] = [
  matrixCase('softmaxCrossEntropy', 8192, 1000),
  matrixCase('softmaxCrossEntropy', 2048, 50_257),
  matrixCase('huber', 2 ** 24, 1),
  longSmoothness('time-major', false),
  longSmoothness('batch-major', true),
];
