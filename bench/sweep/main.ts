// pnpm bench:sweep [--seed N] [--count N] [--max-elements N] [--fixed] [--eager] [--again FILE], and the flags
// of pnpm bench. Draws workloads of every operation, checks and times each, and compares them with PyTorch.
import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { expectInteger } from '@warpline/cuda-core';
import { measure } from '@warpline/testing/bench';
import { COMMON_FLAGS, Session } from '../session.ts';
import { formatSweep, type SweepResult } from './report.ts';
import { describe, drawCases, FIXED_CASES, OPERATIONS } from './workloads.ts';

// Starting PyTorch takes longer than compiling a workload, so each process takes several.
const CASES_PER_PROCESS = 10;

const { values: flags } = parseArgs({
  allowNegative: true,
  options: {
    ...COMMON_FLAGS,
    json: { type: 'string', default: 'runs/sweep.json' },
    seed: { type: 'string', default: '1' },
    count: { type: 'string', default: `${4 * Object.keys(OPERATIONS).length}` },
    'max-elements': { type: 'string', default: `${2 ** 25}` },
    fixed: { type: 'boolean', default: false },
    // Repeats the workloads of an earlier run's JSON, and keeps its times for PyTorch.
    again: { type: 'string' },
    eager: { type: 'boolean', default: false },
  },
});
const integer = (name: 'seed' | 'count' | 'max-elements', min: number): number =>
  expectInteger(`--${name}`, Number(flags[name]), { min });
const drawn = drawCases(integer('seed', 0), integer('count', 0), integer('max-elements', 1024));
const workloads: Omit<SweepResult, 'microseconds'>[] = flags.again
  ? JSON.parse(readFileSync(flags.again, 'utf8')).results
  : [...(flags.fixed ? FIXED_CASES : []), ...drawn];

using session = new Session(flags);
const ours: SweepResult[] = [];
for (const workload of workloads) {
  const id = describe(workload);
  const { prepare } = OPERATIONS[workload.operation];
  const figures = await session.time(id, (device) =>
    measure(device, { id, title: id, prepare: () => prepare(device, workload.parameters) }),
  );
  if (figures) ours.push({ ...workload, microseconds: figures.microseconds });
}
const ids = ours.map(({ operation, parameters }) =>
  JSON.stringify({ operation, parameters, eager: flags.eager }),
);
const peer = flags.again ? undefined : await session.timePyTorch(() => ids, CASES_PER_PROCESS);
const results = ours.map((result, index) => ({ pytorch: peer?.get(ids[index]), ...result }));
session.report(formatSweep(results), results);
