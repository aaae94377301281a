import { type Device, fill, Random } from '@warpline/cuda-core';
import type { Prepared, Workload } from '@warpline/testing/bench';
import { topk } from '@warpline/topk';
import { expectBest, markedColumns, readRow, sampleRows } from './check.ts';

export interface Job {
  readonly rows: number;
  readonly cols: number;
  readonly k: number;
  readonly output: 'mask' | 'indices' | 'sorted indices';
  /** Makes the scores a view, with this many more columns on each side. */
  readonly margin?: number;
  /** By default the scores are normal. */
  readonly input?: 'all equal' | 'ascending' | 'descending';
}

export function prepareTopK(device: Device, job: Job): Prepared {
  const { rows, cols, k, output, input, margin = 0 } = job;
  const whole = device.tensor('f32', [rows, cols + 2 * margin]);
  const scores = whole.columns(margin, margin + cols);
  const slope = input === 'ascending' ? 1 : -1;
  if (input === 'all equal') fill(scores, 1);
  else if (input) scores.write(new Float32Array(rows * cols).map((_, index) => slope * (index % cols)));
  else new Random(device, 1).normal(whole);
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

export function workload(id: string, job: Job, details: Partial<Workload> = {}): Workload {
  const [k, cols, rows] = [job.k, job.cols, job.rows].map((count) => count.toLocaleString('en-US'));
  const parts = [`topk: top ${k} of ${cols}`, job.rows === 1 ? 'one row' : `${rows} rows`, job.output];
  return {
    id: `topk/${id}`,
    title: [...parts, ...(job.input ? [job.input] : [])].join(', '),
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
    workload(`${id}-equal`, { ...job, input: 'all equal' }, hard),
    workload(`${id}-odd`, { ...job, cols: job.cols + 1 }, hard),
  ];
}

const pooler: Job = { rows: 1, cols: 2048, k: 41, output: 'mask' };
const short: Job = { rows: 8192, cols: 128, k: 16, output: 'mask' };
const long: Job = { rows: 1, cols: 2 ** 24, k: 1024, output: 'indices' };

const few: Job = { rows: 1, cols: 131_072, k: 50, output: 'indices' };
const many: Job = { rows: 64, cols: 131_072, k: 2048, output: 'indices' };
const routing: Job = { rows: 65_536, cols: 256, k: 8, output: 'sorted indices' };
const sorted = (job: Job): Job => ({ ...job, output: 'sorted indices' });

/** The jobs that cub.ts also gives to CUB. */
export const comparedWithCub: Job[] = [
  { ...pooler, rows: 16_384 },
  { ...pooler, rows: 16_384, cols: 2049 },
  routing,
  long,
  sorted(few),
  many,
  sorted(many),
];

/** Top-k at each row length that has its own algorithm. */
export const workloads: Workload[] = [
  ...withHardCases('41-of-2048', pooler),
  ...withHardCases('41-of-2048-x256', { ...pooler, rows: 256 }),
  ...withHardCases('41-of-2048-x16384', { ...pooler, rows: 16_384 }),
  ...withHardCases('16-of-128-x8192', short),
  ...withHardCases('1024-of-2^24', long),
  ...(['ascending', 'descending'] as const).map((input) =>
    workload(`1024-of-2^24-${input}`, { ...long, input }, { hardCaseOf: 'topk/1024-of-2^24' }),
  ),
  workload('41-of-2048-x163840', { ...pooler, rows: 163_840 }, { tenTimes: 'topk/41-of-2048-x16384' }),
  workload('16-of-128-x81920', { ...short, rows: 81_920 }, { tenTimes: 'topk/16-of-128-x8192' }),
  workload('1024-of-10x2^24', { ...long, cols: 10 * 2 ** 24 }, { tenTimes: 'topk/1024-of-2^24' }),
  workload('50-of-131072-x32-sorted', sorted({ ...few, rows: 32 })),
  workload('50-of-131072', few),
  workload('50-of-131072-sorted', sorted(few)),
  workload('2048-of-131072-x64', many),
  workload('2048-of-131072-x64-sorted', sorted(many)),
  workload('8-of-256-x65536-sorted', routing),
  workload('4-of-26-x28-sorted', { rows: 28, cols: 26, k: 4, output: 'sorted indices' }),
  workload('1024-of-16384', { rows: 1, cols: 16_384, k: 1024, output: 'indices' }),
  workload('half-of-2^20', { rows: 1, cols: 2 ** 20, k: 2 ** 19, output: 'mask' }),
];
