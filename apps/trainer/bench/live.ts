// Times the live predictor on one thread, after checking its answers against `warpline predict --device cpu`.
//
//   tsx apps/trainer/bench/live.ts FILE MODEL_OR_RUN…

import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { formatTime } from '@warpline/order-book';
import { LivePredictor, type Row } from '@warpline/trainer';
import { replay } from '../../../examples/live-predictor.ts';

const CLI = fileURLToPath(new URL('../dist/cli.js', import.meta.url));
const TOLERANCE = 1e-5;

/** The probabilities and the position of each row, by its time and symbol. */
function predictFile(file: string, model: string): Map<string, number[]> {
  const args = [CLI, 'predict', file, '--model', model, '--device', 'cpu'];
  const csv = execFileSync(process.execPath, args, { encoding: 'utf8', maxBuffer: 2 ** 28, stdio: 'pipe' });
  const lines = csv.trimEnd().split('\n').slice(1);
  return new Map(
    lines.map((line) => {
      const [time, symbol, , ...figures] = line.split(',');
      return [`${time} ${symbol}`, figures.filter((cell) => cell !== '').map(Number)];
    }),
  );
}

async function measure(file: string, model: string): Promise<Record<string, string | number>> {
  using predictor = await LivePredictor.load(model);
  const [microseconds, answers, times]: [number[], number[], Pick<Row, 'time' | 'symbol'>[]] = [[], [], []];
  for await (const row of replay([file])) {
    const start = performance.now();
    const { probabilities, position } = predictor.predict(row);
    const elapsed = performance.now() - start;
    if (probabilities === null) continue;
    microseconds.push(1000 * elapsed);
    answers.push(...probabilities, position);
    times.push({ time: row.time, symbol: row.symbol });
  }
  const expected = predictFile(file, model);
  const error = times
    .flatMap(({ time, symbol }) => expected.get(`${formatTime(time)} ${symbol}`) ?? [Number.NaN])
    .reduce((max, value, at) => Math.max(max, Math.abs(value - answers[at])), 0);
  if (!(error <= TOLERANCE)) throw new Error(`${model}: the live predictor is off by ${error}`);

  microseconds.sort((a, b) => a - b);
  const round = (value: number): number => Number(value.toPrecision(3));
  const quantile = (share: number): number => round(microseconds[Math.floor(share * microseconds.length)]);
  return {
    model,
    snapshots: microseconds.length,
    'largest error': round(error),
    'mean µs': round(microseconds.reduce((a, b) => a + b) / microseconds.length),
    median: quantile(0.5),
    '99%': quantile(0.99),
    '99.9%': quantile(0.999),
  };
}

const [file, ...models] = process.argv.slice(2);
if (models.length === 0) throw new Error('Name a file of data, and then one or more models or runs.');
const results = [];
for (const model of models) results.push(await measure(file, model));
console.table(results);
