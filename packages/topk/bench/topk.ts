import { type Device, fill, Random } from '@warpline/cuda-core';
import type { Prepared, Workload } from '@warpline/testing/bench';
import { topk } from '@warpline/topk';
import { expectBest, markedColumns, readRow, sampleRows } from './check.ts';

interface Job {
  readonly rows: number;
  readonly cols: number;
  readonly k: number;
  readonly output: 'mask' | 'indices' | 'sorted indices';
  readonly allEqual?: boolean;
}

export function prepareTopK(device: Device, { rows, cols, k, output, allEqual }: Job): Prepared {
  const scores = device.tensor('f32', [rows, cols]);
  if (allEqual) fill(scores, 1);
  else new Random(device, 1).normal(scores);
  const mask = output === 'mask' ? device.tensor('u8', [rows, cols]) : undefined;
  const indices = device.tensor('i32', [rows, k]);
  const run = (): void => topk(scores, k, mask ? { mask } : { indices, sorted: output === 'sorted indices' });
  function check(): void {
    run();
    for (const row of sampleRows(rows)) {
      const values = readRow(scores, row);
      const winners = mask ? markedColumns(readRow(mask, row)) : [...readRow(indices, row)];
      expectBest(values, winners, k);
      const rises = winners.some((column, place) => values[column] > values[winners[place - 1]]);
      if (output === 'sorted indices' && rises) throw new Error(`Row ${row} is not best first`);
    }
  }
  return { run, check, bytes: scores.byteLength + (mask ?? indices).byteLength };
}

function workload(id: string, job: Job, details: Partial<Workload> = {}): Workload {
  const [k, cols, rows] = [job.k, job.cols, job.rows].map((count) => count.toLocaleString('en-US'));
  const parts = [`topk: top ${k} of ${cols}`, job.rows === 1 ? 'one row' : `${rows} rows`, job.output];
  return {
    id: `topk/${id}`,
    title: [...parts, ...(job.allEqual ? ['all equal'] : [])].join(', '),
    gpuOnly: job.rows * job.cols > 2 ** 25,
    prepare: (device) => prepareTopK(device, job),
    ...details,
  };
}

/** A base case, plus two hard cases: all scores equal, and rows of an odd length. */
function withHardCases(id: string, job: Job): Workload[] {
  const hard = { hardCaseOf: `topk/${id}` };
  return [
    workload(id, job),
    workload(`${id}-equal`, { ...job, allEqual: true }, hard),
    workload(`${id}-odd`, { ...job, cols: job.cols + 1 }, hard),
  ];
}

const pooler: Job = { rows: 1, cols: 2048, k: 41, output: 'mask' };
const short: Job = { rows: 8192, cols: 128, k: 16, output: 'mask' };
const long: Job = { rows: 1, cols: 2 ** 24, k: 1024, output: 'indices' };

/** Top-k at each row length that has its own algorithm. */
export const workloads: Workload[] = [
  ...withHardCases('41-of-2048', pooler),
  ...withHardCases('41-of-2048-x256', { ...pooler, rows: 256 }),
  ...withHardCases('41-of-2048-x16384', { ...pooler, rows: 16_384 }),
  ...withHardCases('16-of-128-x8192', short),
  ...withHardCases('1024-of-2^24', long),
  workload('41-of-2048-x163840', { ...pooler, rows: 163_840 }, { tenTimes: 'topk/41-of-2048-x16384' }),
  workload('16-of-128-x81920', { ...short, rows: 81_920 }, { tenTimes: 'topk/16-of-128-x8192' }),
  workload('1024-of-10x2^24', { ...long, cols: 10 * 2 ** 24 }, { tenTimes: 'topk/1024-of-2^24' }),
  workload('50-of-131072-x32-sorted', { rows: 32, cols: 131_072, k: 50, output: 'sorted indices' }),
  workload('50-of-131072', { rows: 1, cols: 131_072, k: 50, output: 'indices' }),
  workload('1024-of-16384', { rows: 1, cols: 16_384, k: 1024, output: 'indices' }),
  workload('half-of-2^20', { rows: 1, cols: 2 ** 20, k: 2 ** 19, output: 'mask' }),
];
