import { Random } from '@warpline/cuda-core';
import { smoothness } from '@warpline/losses';
import { expectClose, type Prepared, type Workload } from '@warpline/testing/bench';

// Adds to the gradient: it reads the probabilities, and reads and writes the gradient.
function smoothnessOf(steps: number, batch: number, horizons: number): Workload['prepare'] {
  return (device): Prepared => {
    const [probabilities, gradient] = [0, 1].map(() => device.tensor('f32', [steps, batch, horizons]));
    new Random(device, 1).uniform(probabilities);
    const lambdas = new Float32Array(horizons).map((_, horizon) => 0.1 * (horizon + 1));
    const [lambda, raw, loss] = [
      device.from(lambdas),
      device.tensor('f32', [horizons]),
      device.tensor('f32', [1]),
    ];
    const run = (): void => smoothness({ probabilities, lambda, gradient, accumulate: true, raw, loss });
    const check = (): void => {
      run();
      const [p, step, pairs] = [probabilities.readSync(), batch * horizons, (steps - 1) * batch];
      const means = new Float64Array(horizons);
      for (let at = step; at < p.length; at++) means[at % horizons] += (p[at] - p[at - step]) ** 2 / pairs;
      expectClose(raw.readSync(), means);
      expectClose(loss.readSync(), [means.reduce((sum, mean, horizon) => sum + lambdas[horizon] * mean, 0)]);
      const slopeAt = (at: number): number =>
        (2 * lambdas[at % horizons] * (2 * p[at] - (p[at - step] ?? p[at]) - (p[at + step] ?? p[at]))) /
        pairs;
      for (const row of [0, steps >> 1, steps - 1]) {
        const slopes = Array.from({ length: step }, (_, at) => slopeAt(row * step + at));
        expectClose(gradient.rows(row, row + 1).readSync(), slopes, { absolute: 1e-6 / pairs });
      }
    };
    return { run, check, bytes: 3 * probabilities.byteLength };
  };
}

/** The benchmarks of `smoothness`. */
export const workloads: Workload[] = [
  {
    id: 'smoothness/32x256',
    title: 'losses: smoothness and its gradient, K 32, B 256, H 3',
    prepare: smoothnessOf(32, 256, 3),
  },
  {
    id: 'smoothness/256x65536',
    title: 'losses: smoothness and its gradient, K 256, B 65,536, H 3',
    gpuOnly: true,
    prepare: smoothnessOf(256, 65_536, 3),
  },
  {
    id: 'smoothness/odd',
    title: 'losses: smoothness, K 33, B 257, H 3',
    hardCaseOf: 'smoothness/32x256',
    prepare: smoothnessOf(33, 257, 3),
  },
  {
    id: 'smoothness/odd-large',
    title: 'losses: smoothness, K 255, B 65,537, H 3',
    hardCaseOf: 'smoothness/256x65536',
    gpuOnly: true,
    prepare: smoothnessOf(255, 65_537, 3),
  },
  {
    id: 'smoothness/ten-times',
    title: 'losses: smoothness, K 32, B 2,560, H 3',
    tenTimes: 'smoothness/32x256',
    prepare: smoothnessOf(32, 2560, 3),
  },
];
