import { type Device, maximum, Random } from '@warpline/cuda-core';
import { expectSame, type Prepared, type Workload } from '@warpline/testing/bench';
import { KWinners, type KWinnersOptions } from '@warpline/topk';
import { expectBest, markedColumns, readRow, sampleRows } from './check.ts';

interface Job {
  readonly rows?: number;
  readonly units?: number;
  readonly k?: number;
  readonly options: Pick<KWinnersOptions, 'boostStrength' | 'trackDuty'>;
  /** The mean of the scores before a ReLU. At -1 most rows have fewer than k positive ones. */
  readonly mean?: number;
  readonly backward?: boolean;
}

export function prepareKWinners(device: Device, job: Job): Prepared {
  const { rows = 8192, units = 128, k = 32, options, mean = 0, backward } = job;
  const [input, output, outputGrad, inputGrad] = [0, 1, 2, 3].map(() => device.tensor('f32', [rows, units]));
  const random = new Random(device, 1);
  random.normal(outputGrad, { mean });
  maximum(outputGrad, output, input);
  const layer = new KWinners(device, { units, k, ...options });
  const pass = { input, output, outputGrad, inputGrad, training: true };
  function check(): void {
    layer.forward(pass);
    const boosts = layer.boosts.readSync();
    layer.forward(pass);
    layer.backward(pass);
    for (const row of sampleRows(rows)) {
      const scores = readRow(input, row);
      const winners = markedColumns(readRow(output, row));
      const keep = (value: number, unit: number): number => (winners.includes(unit) ? value : 0);
      expectBest(
        boosts.map((boost, unit) => boost * scores[unit]),
        winners,
        k,
      );
      expectSame(readRow(output, row), scores.map(keep));
      expectSame(readRow(inputGrad, row), readRow(outputGrad, row).map(keep));
    }
  }
  return {
    run: () => (backward ? layer.backward(pass) : layer.forward(pass)),
    check,
    bytes: (backward ? 3 : 2) * input.byteLength,
  };
}

function workload(id: string, title: string, job: Job, hardCaseOf?: string): Workload {
  return {
    id: `k-winners/${id}`,
    title: `topk: k-winners, 32 of 128 after a ReLU, 8,192 rows, ${title}`,
    hardCaseOf,
    prepare: (device) => prepareKWinners(device, job),
  };
}

const plain = { trackDuty: false };

/** K-winners as a layer of a network. */
export const workloads: Workload[] = [
  workload('forward', 'forward', { options: plain }),
  workload('forward-ties', 'forward, with ties at zero', { options: plain, mean: -1 }, 'k-winners/forward'),
  workload('boosted', 'forward, with boosting and duty cycles', { options: { boostStrength: 1 } }),
  workload('backward', 'backward', { options: plain, backward: true }),
];
