// Times whole commands, from the start of their process to its end, and checks what each gives.
//
//   pnpm bench:commands [--only REGEX] [--other path/to/another/dist/cli.js] [--repeat 1] [--device auto]
//                       [--rows 20000000] [--csv-rows 1000000] [--files 500] [--data FOLDER] [--prepare]
//
// --data keeps the generated files in a folder for the next time, and --prepare only writes them. The cases on GOOG need
// LOBSTER's sample under WARPLINE_DATA.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { largeCsv, largeDbn, smallFiles } from './command-data.ts';

const OURS = fileURLToPath(new URL('../dist/cli.js', import.meta.url));
const GOOG = join(process.env.WARPLINE_DATA ?? '', 'lobster/LOBSTER_SampleFile_GOOG_2012-06-21_10.zip');
const ROWS_PER_FILE = 2000;
/** Every data set gives far more than this at the shortest horizon. */
const MIN_AUC = 0.6;
/** No line of predictions is shorter. */
const MIN_LINE_BYTES = 40;
/** Makes a command write its peak memory to descriptor 3 as it ends. */
const REPORT_MEMORY = `data:text/javascript,import { writeSync } from 'node:fs';
process.on('exit', () => writeSync(3, process.resourceUsage().maxRSS + ' '))`;

const { values: flags } = parseArgs({
  options: {
    only: { type: 'string', default: '' },
    other: { type: 'string' },
    repeat: { type: 'string', default: '1' },
    device: { type: 'string', default: 'auto' },
    rows: { type: 'string', default: '20000000' },
    'csv-rows': { type: 'string', default: '1000000' },
    files: { type: 'string', default: '500' },
    data: { type: 'string' },
    prepare: { type: 'boolean', default: false },
  },
});

interface Measurement {
  readonly seconds: number;
  readonly mebibytes: number;
  readonly stdout: string;
}

/** One build of the command on one data set. */
interface Subject {
  readonly input: string;
  /** No more than the data set has. */
  readonly rows: number;
  /** The folder of a run on it, and a place for any other output. */
  readonly run: string;
  readonly scratch: string;
  warpline(...words: string[]): Measurement;
}

function execute(cli: string, words: readonly string[]): Measurement {
  const start = performance.now();
  const { status, stdout, stderr, output } = spawnSync(
    process.execPath,
    ['--import', REPORT_MEMORY, cli, ...words],
    {
      stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
      encoding: 'utf8',
      maxBuffer: 2 ** 28,
    },
  );
  const seconds = (performance.now() - start) / 1000;
  if (status !== 0) throw new Error(`${cli} ${words.join(' ')} failed:\n${stderr}`);
  return { seconds, mebibytes: Math.max(...String(output[3]).split(' ').map(Number)) / 1024, stdout };
}

function check(holds: boolean, problem: string): void {
  if (!holds) throw new Error(problem);
}

const aucIn = (path: string): number => JSON.parse(readFileSync(path, 'utf8')).horizons[0].auc;
const onDevice = ['--device', flags.device];

function train({ input, warpline }: Subject, out: string, ...settings: string[]): Measurement {
  rmSync(out, { recursive: true, force: true });
  const measurement = warpline('train', input, '--out', out, ...onDevice, ...settings);
  check(aucIn(join(out, 'summary.json')) > MIN_AUC, `No signal was found in ${input}`);
  return measurement;
}

/** The folder of a run, which is trained now if that case was not chosen. */
function runOf(subject: Subject): string {
  if (!existsSync(subject.run)) train(subject, subject.run);
  return subject.run;
}

const COMMANDS: Record<string, (subject: Subject) => Measurement> = {
  train: (subject) => train(subject, subject.run),
  'train-30': (subject) => train(subject, subject.scratch, '--folds', '3', '--trials', '10'),
  'sweep-20'({ input, scratch, warpline }) {
    const grid = ['forecaster.hidden=64,96,128,192', 'forecaster.learningRate=0.001,0.002,0.005,0.01,0.02'];
    rmSync(scratch, { recursive: true, force: true });
    const measurement = warpline(
      'sweep',
      input,
      ...grid.flatMap((axis) => ['--grid', axis]),
      '--out',
      scratch,
      ...onDevice,
    );
    check(aucIn(join(scratch, 'summary.json')) > MIN_AUC, `No signal was found in ${input}`);
    return measurement;
  },
  predict(subject) {
    const [model, output] = [
      join(runOf(subject), 'fold-0/seed-1/model.safetensors'),
      `${subject.scratch}.csv`,
    ];
    const measurement = subject.warpline(
      'predict',
      subject.input,
      '--model',
      model,
      '--output',
      output,
      ...onDevice,
    );
    check(statSync(output).size > MIN_LINE_BYTES * subject.rows, 'Some predictions are missing');
    rmSync(output);
    return measurement;
  },
  evaluate(subject) {
    const [run, output] = [runOf(subject), `${subject.scratch}.json`];
    const measurement = subject.warpline('evaluate', '--models-dir', run, '--output', output, ...onDevice);
    check(aucIn(output) === aucIn(join(run, 'summary.json')), "The AUC differs from the run's");
    return measurement;
  },
  // This scores every row, and `evaluate` only the test rows. Their peaks show whether memory grows with the scored rows.
  'evaluate-all'(subject) {
    const [run, output] = [runOf(subject), `${subject.scratch}.json`];
    const flags = ['--models-dir', run, '--output', output, ...onDevice];
    const measurement = subject.warpline('evaluate', subject.input, ...flags);
    const parts: { rows: number }[] = JSON.parse(readFileSync(output, 'utf8')).folds;
    check(parts.reduce((sum, part) => sum + part.rows, 0) > subject.rows / 2, 'Too few rows were scored');
    return measurement;
  },
  inspect({ input, rows, warpline }) {
    const measurement = warpline('inspect', input, '--json');
    const files: { rows: number }[] = JSON.parse(measurement.stdout).files;
    check(files.reduce((sum, file) => sum + file.rows, 0) >= rows, 'Some rows were not counted');
    return measurement;
  },
  report(subject) {
    const page = join(runOf(subject), 'report.html');
    rmSync(page);
    const measurement = subject.warpline('report', subject.run);
    check(existsSync(page), 'No report was written');
    return measurement;
  },
};

const [rows, csvRows, files] = [flags.rows, flags['csv-rows'], flags.files].map(Number);
const DATA_SETS: Record<string, { rows: number; open(folder: string): Promise<string> }> = {
  ...(existsSync(GOOG) && { goog: { rows: 139_000, open: async () => GOOG } }),
  dbn: { rows, open: (folder) => largeDbn(folder, rows) },
  csv: { rows: csvRows, open: (folder) => largeCsv(folder, csvRows) },
  'small-files': { rows: files * ROWS_PER_FILE, open: (folder) => smallFiles(folder, files, ROWS_PER_FILE) },
};

/** The run of the median time. */
function measure(command: string, subject: Subject): Measurement {
  const all = Array.from({ length: Number(flags.repeat) }, () => COMMANDS[command](subject));
  return all.sort((a, b) => a.seconds - b.seconds)[Math.floor(all.length / 2)];
}

async function main(root: string): Promise<void> {
  const builds = [OURS, ...(flags.other ? [resolve(flags.other)] : [])];
  const data = flags.data ?? root;
  mkdirSync(data, { recursive: true });
  if (!flags.prepare) {
    // The first command after an install compiles its kernels, and later ones find them on disk.
    const seconds = builds.map(
      (cli, build) =>
        execute(cli, ['train', '--steps', '25', '--out', join(root, `first-${build}`), ...onDevice]).seconds,
    );
    console.log(
      `A first short run, which is not counted, took ${seconds.map((each) => each.toFixed(1)).join(' s and ')} s.\n`,
    );
    const other = flags.other ? ['Other build, s', 'Its MiB', 'Speed-up'] : [];
    console.log(
      `| ${['Command', 'Seconds', 'Peak MiB', ...other].join(' | ')} |\n|---|${'--:|'.repeat(2 + other.length)}`,
    );
  }
  for (const [name, { rows, open }] of Object.entries(DATA_SETS)) {
    const commands = Object.keys(COMMANDS)
      .filter((command) => !['train-30', 'sweep-20'].includes(command) || name === 'goog')
      .filter((command) => new RegExp(flags.only).test(`${name}/${command}`));
    if (commands.length === 0) continue;
    const input = await open(data);
    for (const command of flags.prepare ? [] : commands) {
      // The first release has no sweep to compare with.
      const results = (command === 'sweep-20' ? [OURS] : builds).map((cli, build) =>
        measure(command, {
          input,
          rows,
          run: join(root, `${name}-run-${build}`),
          scratch: join(root, 'scratch'),
          warpline: (...words) => execute(cli, words),
        }),
      );
      const figures = results.flatMap(({ seconds, mebibytes }) => [seconds.toFixed(2), mebibytes.toFixed(0)]);
      const speedUp = results.slice(1).map(({ seconds }) => `${(seconds / results[0].seconds).toFixed(1)}×`);
      console.log(`| ${[`${name}/${command}`, ...figures, ...speedUp].join(' | ')} |`);
    }
  }
}

const root = mkdtempSync(join(tmpdir(), 'warpline-commands-'));
try {
  await main(root);
} finally {
  rmSync(root, { recursive: true, force: true });
}
