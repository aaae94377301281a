// Runs the built trainer at full size, and checks what it promises.
//
//   tsx tools/scripts/acceptance.ts [--device cpu] [--jobs 4] [--out DIR] [part…]
//
// The parts on real data need LOBSTER's GOOG sample under WARPLINE_DATA.
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs, promisify } from 'node:util';
import { LEVELS, survey } from '@warpline/order-book';
import { formatConfig } from '../../apps/trainer/src/config/load.ts';
import { FORMAT_1_SETTINGS } from '../../apps/trainer/src/config/released.ts';
import { configSchema } from '../../apps/trainer/src/config/schema.ts';
import type { HorizonScore } from '../../apps/trainer/src/evaluate/results.ts';
import { minMedianMax } from '../../apps/trainer/src/stats/describe.ts';
import type { Summary } from '../../apps/trainer/src/store/formats.ts';

const CLI = fileURLToPath(new URL('../../apps/trainer/dist/cli.js', import.meta.url));
const GOOG = join(process.env.WARPLINE_DATA ?? '', 'lobster/LOBSTER_SampleFile_GOOG_2012-06-21_10.zip');
const MIN_MEDIAN_AUC = [0.76, 0.743, 0.69];
const MAX_GPU_STEP_MICROSECONDS = 250;

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    device: { type: 'string', default: 'auto' },
    jobs: { type: 'string', default: '1' },
    out: { type: 'string' },
  },
});
const out = flags.out ?? mkdtempSync(join(tmpdir(), 'warpline-acceptance-'));

function check(claim: string, holds: boolean, seen: string): void {
  console.log(`${holds ? 'PASS' : 'FAIL'}  ${claim}: ${seen}`);
  if (!holds) process.exitCode = 1;
}

function note(text: string): void {
  console.log(`      ${text}`);
}

const show = (values: readonly (number | null | undefined)[]): string =>
  values.map((value) => value?.toFixed(4)).join(' / ');
const aucs = (horizons: readonly HorizonScore[]): string => show(horizons.map((score) => score.auc));
const medianAucs = ({ runs, horizons }: Summary): number[] =>
  horizons.map((_, column) => minMedianMax(runs.map((run) => run.horizons[column].auc))?.median ?? 0);
const hashes = (runs: Summary['runs']): string => runs.map((run) => run.weightsSha256.slice(0, 12)).join(' ');

async function train(name: string, ...args: string[]): Promise<Summary> {
  const folder = join(out, name);
  const began = performance.now();
  await promisify(execFile)(process.execPath, [
    CLI,
    'train',
    ...args,
    '--device',
    flags.device,
    '--out',
    folder,
  ]);
  const summary: Summary = JSON.parse(readFileSync(join(folder, 'summary.json'), 'utf8'));
  const seconds = ((performance.now() - began) / 1000).toFixed(1);
  note(
    `${name}: ${seconds} s on ${summary.device}, AUC ${aucs(summary.horizons)}. ${summary.verdict.headline}`,
  );
  return summary;
}

/** Runs 1 to `count`, as many at once as --jobs says. */
async function inJobs(count: number, run: (number: number) => Promise<Summary>): Promise<Summary[]> {
  const summaries: Summary[] = [];
  let begun = 0;
  async function work(): Promise<void> {
    while (begun < count) {
      const number = ++begun;
      summaries[number - 1] = await run(number);
    }
  }
  await Promise.all(Array.from({ length: Math.max(1, Number(flags.jobs) || 1) }, work));
  return summaries;
}

async function goog(): Promise<void> {
  const summary = await train('goog', GOOG, '--trials=5');
  const { runs, horizons } = summary;
  for (const { seed, horizons, chosenSteps, policy } of runs) {
    note(`seed ${seed}: ${aucs(horizons)} at step ${chosenSteps.forecaster}, net ${policy.net.toFixed(2)}`);
  }
  const medians = medianAucs(summary);
  const enough = medians.every((median, column) => median >= MIN_MEDIAN_AUC[column]);
  check(`the median AUC of five seeds is at least ${show(MIN_MEDIAN_AUC)}`, enough, show(medians));
  note(`logistic regression ${show(horizons.map((score) => score.baselineAuc))}`);
  note(`ensemble ${aucs(horizons)}`);

  const step = minMedianMax(runs.map((run) => run.stepMicroseconds))?.median ?? Number.NaN;
  const { backend } = JSON.parse(readFileSync(join(out, 'goog', 'run.json'), 'utf8'));
  const seen = `${step.toFixed(0)} µs`;
  if (backend === 'cpu') note(`a step takes ${seen}`);
  else check(`a step takes at most ${MAX_GPU_STEP_MICROSECONDS} µs`, step <= MAX_GPU_STEP_MICROSECONDS, seen);
}

/** Writes GOOG as a table of so many levels, with or without its trades. Returns the arguments that read it. */
async function cutGoog(levels: number, hasTrades: boolean): Promise<string[]> {
  const kept = Array.from({ length: levels }, (_, level) => level);
  const names = kept.flatMap((level) =>
    ['bid', 'bid_size', 'ask', 'ask_size'].map((name) => `${name}${level + 1}`),
  );
  const lines = [['time', ...names, 'traded'].join()];
  const found = await survey([GOOG]);
  for await (const {
    series,
    count,
    time,
    bidPrice,
    bidSize,
    askPrice,
    askSize,
    tradeVolume,
  } of found.chunks()) {
    const { referencePrice, tick } = found.series[series];
    const price = (ticks: number): string => (referencePrice + ticks * tick).toFixed(2);
    for (let row = 0; row < count; row++) {
      const cells = kept
        .map((level) => LEVELS * row + level)
        .flatMap((at) => [price(bidPrice[at]), bidSize[at], price(askPrice[at]), askSize[at]]);
      lines.push([time[row], ...cells, tradeVolume[row]].join());
    }
  }
  const path = join(out, `goog-${levels}.csv`);
  writeFileSync(path, `${lines.join('\n')}\n`);
  return [path, '--fill=in-force', ...(hasTrades ? ['--column=tradeVolume=traded'] : [])];
}

async function cuts(): Promise<void> {
  mkdirSync(out, { recursive: true });
  const released = join(out, 'released.toml');
  writeFileSync(released, formatConfig(configSchema.parse(FORMAT_1_SETTINGS)));
  const files = [
    ['one level', await cutGoog(1, true)],
    ['five levels', await cutGoog(5, true)],
    ['no trades', await cutGoog(LEVELS, false)],
  ] as const;
  const runs = files.flatMap(([, args]) => [args, [...args, '--config', released]]);
  const summaries = await inJobs(runs.length, (run) => train(`cut-${run}`, ...runs[run - 1], '--trials=5'));
  for (const [index, [name]] of files.entries()) {
    const [now, before] = summaries.slice(2 * index, 2 * index + 2).map(medianAucs);
    const holds = now.every((auc, column) => auc >= before[column]);
    check(
      `with ${name}, the median AUC is no lower than with the features of 0.1`,
      holds,
      `${show(now)} against ${show(before)}`,
    );
  }
}

async function repeat(): Promise<void> {
  // With --jobs, each run is load for the others.
  const summaries = await inJobs(20, (run) => train(`repeat-${run}`, GOOG));
  const found = new Set(summaries.map(({ runs }) => hashes(runs)));
  check('twenty runs of one seed give one set of weights', found.size === 1, [...found].join(', '));
}

async function planted(): Promise<void> {
  const { horizons, runs, verdict } = await train('planted', '--synthetic=planted');
  const found = horizons.every((score) => score.signal);
  check('the planted market has signal at every horizon', found, aucs(horizons));
  const { net, trades } = runs[0].policy;
  check('it survives costs', verdict.survivesCosts, `${net.toFixed(2)} in ${trades} trades`);
}

async function walks(): Promise<void> {
  const summaries = await inJobs(10, (seed) =>
    train(`walk-${seed}`, '--synthetic=random-walk', `--seed=${seed}`),
  );
  const scores = summaries.flatMap((summary) => summary.horizons);
  const highest = Math.max(
    ...scores.map(({ auc, aucDeviation }) => (Number(auc) - 0.5) / Number(aucDeviation)),
  );
  const none = scores.every((score) => !score.signal);
  check(
    'ten random walks have no signal',
    none,
    `at most ${highest.toFixed(1)} standard errors above chance`,
  );
  const profits = summaries.map(({ runs: [{ policy }] }) =>
    policy.net > 0 ? policy.net / Number(policy.netDeviation) : 0,
  );
  const best = Math.max(...profits);
  const survivors = summaries.filter(({ verdict }) => verdict.survivesCosts).length;
  check(
    'and none survives costs',
    survivors === 0 && best < 4,
    `at most ${best.toFixed(1)} standard errors above zero`,
  );
}

async function folds(): Promise<void> {
  const shape = [GOOG, '--folds=3', '--trials=3'];
  const { runs, horizons } = await train('folds', ...shape);
  const finished = runs.length === 9 && horizons.every((score) => score.signal);
  check('three folds of three trials finish, with signal', finished, aucs(horizons));
  const alone = hashes((await train('fold-alone', ...shape, '--fold=1')).runs);
  check('a fold alone has the same weights', alone === hashes(runs.filter((run) => run.fold === 1)), alone);
}

const PARTS: Readonly<Record<string, () => Promise<void>>> = { goog, cuts, repeat, planted, walks, folds };

for (const name of positionals.length > 0 ? positionals : Object.keys(PARTS)) {
  console.log(`\n${name}`);
  try {
    if (!Object.hasOwn(PARTS, name)) throw new Error(`the parts are ${Object.keys(PARTS).join(', ')}`);
    const synthetic = name === 'planted' || name === 'walks';
    if (!synthetic && !existsSync(GOOG)) throw new Error(`${GOOG} is missing: set WARPLINE_DATA`);
    await PARTS[name]();
  } catch (error) {
    check(`${name} runs`, false, (error as Error).message);
  }
}
console.log(`\nThe runs are in ${out}`);
