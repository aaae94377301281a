// pnpm bench:loops [--device cpu] [--only REGEX] [--seeds N] [--peer-seeds N] [--steps N] [--python PROGRAM]
//                  [--no-peer] [--json FILE]
// Times the examples' whole learning loops, and JAX on the same work. Each loop has a process of its own.
import { spawn, spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { parseArgs } from 'node:util';
import { type DeviceChoice, expectInteger, openDevice } from '@warpline/cuda-core';
import { median } from '@warpline/testing/bench';
import { figure, table } from '../results.ts';
import { COMMON_FLAGS } from '../session.ts';
import { type Job, type Ready, type Runs, WORKLOADS } from './jobs.ts';

const PEER_SCRIPT = 'bench/peer/loops.py';

const { device: deviceFlag, only, python, peer } = COMMON_FLAGS;
const { values: flags } = parseArgs({
  allowNegative: true,
  options: {
    device: deviceFlag,
    only,
    python,
    peer,
    seeds: { type: 'string', default: '5' },
    'peer-seeds': { type: 'string', default: '1' },
    steps: { type: 'string' },
    json: { type: 'string', default: 'runs/bench-loops.json' },
  },
});
const countOf = (flag: 'seeds' | 'peer-seeds' | 'steps'): number =>
  expectInteger(`--${flag}`, Number(flags[flag]), { min: 1 });

const workloads = WORKLOADS.filter(({ id }) => new RegExp(flags.only).test(id)).map((workload) =>
  flags.steps ? { ...workload, settings: { ...workload.settings, steps: countOf('steps') } } : workload,
);
using device = openDevice(flags.device as DeviceChoice);
const env = {
  ...process.env,
  // So that no time to the first step profits from an earlier run.
  CUDA_CACHE_DISABLE: '1',
  // JAX's processes share the GPU.
  XLA_PYTHON_CLIENT_PREALLOCATE: 'false',
  ...(device.kind === 'cpu' && { JAX_PLATFORMS: 'cpu' }),
};

/** Resolves once the job is compiled, with the function that runs it. A job that fails gives no result. */
async function prepare(
  [program, ...args]: string[],
  job: Job,
): Promise<() => Promise<(Ready & Runs) | undefined>> {
  const child = spawn(program, [...args, JSON.stringify(job)], { env });
  const log = text(child.stderr);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const ready = await lines.next();
  return async () => {
    if (!ready.done) child.stdin.end('\n');
    const runs = await lines.next();
    if (!runs.done) return { ...JSON.parse(ready.value), ...JSON.parse(runs.value) };
    console.error(`${args.join(' ')} failed on ${JSON.stringify(job)}:\n${(await log).slice(-2000)}`);
    process.exitCode = 1;
  };
}

/** Compiles all the loops side by side, and then times each alone. */
async function measure(library: string, command: string[], seeds: number) {
  const jobs = workloads.map(({ example, settings, parts }) => ({
    example,
    settings,
    parts,
    runs: Math.ceil(seeds / (settings.seeds ?? 1)),
  }));
  const results = [];
  for (const [index, run] of (await Promise.all(jobs.map((job) => prepare(command, job)))).entries()) {
    const result = await run();
    results.push(result);
    if (result) console.error(`${library}, ${workloads[index].id}: ${figure(median(result.seconds))} s`);
  }
  return results;
}

function findJax(): string | undefined {
  const { status, stdout } = spawnSync(flags.python, [PEER_SCRIPT], { encoding: 'utf8', env });
  const { version, cuda } = status === 0 ? JSON.parse(stdout) : { version: undefined, cuda: false };
  if (version && (cuda || device.kind === 'cpu')) return version;
  console.log(`${flags.python} has no JAX and Optax for ${device.kind}, so only Warpline is timed.\n`);
  return undefined;
}

const [seeds, peerSeeds] = [countOf('seeds'), countOf('peer-seeds')];
const worker = [process.execPath, '--import=tsx', 'bench/loops/worker.ts', device.id];
const ours = await measure('Warpline', worker, seeds);
const jax = flags.peer ? findJax() : undefined;
const theirs = jax ? await measure('JAX', [flags.python, PEER_SCRIPT], peerSeeds) : [];
const results = workloads.map((workload, index) => ({
  ...workload,
  warpline: ours[index],
  jax: theirs[index],
}));

const rows = results.map(({ title, settings, warpline, jax }) => {
  const both = (choose: (result: Ready & Runs) => number | undefined): string[] =>
    [warpline, jax]
      .map((result) => result && choose(result))
      .map((value) => (value === undefined ? '' : figure(value)));
  return [
    title,
    settings.steps.toLocaleString('en-US'),
    ...both(({ seconds }) => median(seconds)),
    warpline && jax ? `${(median(jax.seconds) / median(warpline.seconds)).toFixed(1)}×` : '',
    ...both(({ firstStepSeconds }) => firstStepSeconds),
    ...both(({ returns }) => median(returns)),
  ];
});
const columns = [
  'Loop',
  'Steps',
  'Seconds',
  'JAX',
  'Speed-up',
  'Seconds to first step',
  'JAX',
  'Median return',
  'JAX',
];
console.log(`device: ${device.name}, node: ${process.version}${jax ? `, jax: ${jax}` : ''}\n`);
console.log(table('Whole learning loops', columns, rows).join('\n'));
mkdirSync(dirname(flags.json), { recursive: true });
writeFileSync(flags.json, `${JSON.stringify({ device: device.name, jax, results }, null, 2)}\n`);
console.log(`The results are also in ${flags.json}`);

for (const { title, solved, warpline } of results) {
  if (!warpline || median(warpline.returns) >= solved) continue;
  console.error(`${title} did not learn: its median return is under ${solved}.`);
  process.exitCode = 1;
}
