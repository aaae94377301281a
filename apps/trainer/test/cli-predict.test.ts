import { copyFileSync, cpSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { formatTime } from '@warpline/order-book';
import { beforeAll, describe, expect, test } from 'vitest';
import { expectFailure, RESTLESS_POLICY, readJson, smallConfig, succeed, warpline } from './support/cli.ts';
import { scratch } from './support/scratch.ts';
import { parseCsv, parseParquet, readCsv } from './support/tables.ts';
import { tardisFile } from './support/tardis.ts';

const path = scratch();
const ROWS = 4000;
const day = tardisFile(path('day.csv'), ['ABC', 'XYZ'], { rows: ROWS });
const predict = async (file, model, ...flags) =>
  parseCsv((await succeed('predict', file, '--model', path(model), ...flags)).stdout);
const total = (rows, name) => rows.reduce((sum, row) => sum + Number(row[name]), 0);
let [summary, rows] = [];

beforeAll(async () => {
  const costs = ['--fee', '0.01bp', '--size', 2, '--steps', 20, ...RESTLESS_POLICY];
  await succeed(
    'train',
    day,
    '--config',
    smallConfig(path('small.toml')),
    '--folds',
    2,
    '--trials',
    2,
    ...costs,
    '--out',
    path('run'),
  );
  summary = readJson(path('run/summary.json'));
  rows = await predict(day, 'run', '--with', 'training,move', '--with', 'fold,mid,spread');
});

/** By counting pairs. */
function aucOf(scored, horizon) {
  const [rises, falls] = [1, -1].map((sign) =>
    scored
      .filter((row) => Math.sign(row[`move_${horizon}`]) === sign)
      .map((row) => Number(row[`p_up_${horizon}`])),
  );
  let wins = 0;
  for (const rise of rises) for (const fall of falls) wins += (1 + Math.sign(rise - fall)) / 2;
  return wins / rises.length / falls.length;
}

describe('a whole run', () => {
  test("scores as each fold's ensemble did on its test rows", () => {
    for (const { fold, split, ensemble } of summary.folds) {
      for (const { symbol, horizons, rows: count } of ensemble.books) {
        const tested = rows.filter(
          (row) => row.symbol === symbol && row.time >= split.test.from && row.time < split.test.to,
        );
        expect(tested.map((row) => `${row.fold} ${row.in_training}`)).toEqual(
          Array(count).fill(`${fold} false`),
        );
        // No move that ends after the test period is scored.
        for (const { horizon, auc } of horizons)
          expect(aucOf(tested.slice(0, -horizon), horizon)).toBeCloseTo(auc, 4);
      }
    }
  });

  test("marks the rows that were trained or validated on, and gives them the first fold's ensemble", () => {
    const seen = rows.filter((row) => row.time < summary.folds[0].split.test.from);
    expect(new Set(seen.map((row) => `${row.fold} ${row.in_training}`))).toEqual(new Set(['0 true']));
  });

  test.each([2, 0])(
    "gives the mean of the last fold's trials on day %i, which training did not see",
    async (date) => {
      const file = tardisFile(path('other.csv'), ['ABC'], { day: date, rows: 600 });
      const ensemble = await predict(file, 'run', '--with', 'fold,training');
      const one = await predict(file, 'run/fold-1/seed-1/model.safetensors');
      const two = await predict(file, 'run/fold-1/seed-2/model.safetensors');
      expect(new Set(ensemble.map(({ position }) => position)).size).toBeGreaterThan(2);
      for (const [at, row] of ensemble.entries()) {
        const mean = (name) => total([one[at], two[at]], name) / 2;
        expect(Math.abs(row.p_up_5 - mean('p_up_5'))).toBeLessThan(1.5e-6);
        expect([Number(row.position), row.fold, row.in_training]).toEqual([mean('position'), '1', 'false']);
      }
    },
  );

  test('has the mid, the spread and the move of the file', () => {
    const quotes = readCsv(day).filter(({ symbol }) => symbol === 'XYZ');
    const mids = quotes.map((row) => (Number(row['bids[0].price']) + Number(row['asks[0].price'])) / 2);
    expect(rows.slice(ROWS).map(({ mid, spread, move_20 }) => [mid, spread, move_20])).toEqual(
      mids.map((mid, row) => [`${mid}`, '2', row + 20 < ROWS ? `${mids[row + 20] - mid}` : '']),
    );
  });

  test('leaves out a fold that is not finished, and refuses a model that is not the one judged', async () => {
    cpSync(path('run'), path('partial'), { recursive: true });
    rmSync(path('partial/fold-1/result.json'));
    expect((await predict(day, 'partial', '--with', 'fold')).at(-1).fold).toBe('0');
    copyFileSync(
      path('run/fold-1/seed-1/model.safetensors'),
      path('partial/fold-0/seed-1/model.safetensors'),
    );
    expectFailure(
      await warpline('predict', day, '--model', path('partial')),
      2,
      /seed-1.model.safetensors is damaged/,
    );
    rmSync(path('partial/fold-0/result.json'));
    expectFailure(await warpline('predict', day, '--model', path('partial')), 2, /No fold in .* is finished/);
  });
});

test('Parquet and gzip hold what the CSV holds, and none of them is later read as data', async () => {
  mkdirSync(path('data'));
  const file = tardisFile(path('data/short.csv'), ['=ABC'], { rows: 300 });
  const write = async (name) => {
    await succeed(
      'predict',
      path('data'),
      '--model',
      path('run'),
      '--with',
      'all',
      '--output',
      path('data', name),
    );
    return readFileSync(path('data', name));
  };
  const parquet = await parseParquet(await write('out.parquet'));
  const csv = await write('out.csv');
  expect(gunzipSync(await write('out.csv.gz')).equals(csv)).toBe(true);
  await write('out.parquet');

  const lines = parseCsv(csv);
  expect(Object.keys(parquet[0])).toEqual(Object.keys(lines[0]));
  expect([parquet[0].symbol, lines[0].symbol, parquet[0].p_up_5]).toEqual(['=ABC', "'=ABC", null]);
  const [{ time, symbol, venue, p_up_5, p_up_20, ...rest }, line] = [parquet[200], lines[200]];
  expect([formatTime(time), p_up_5.toFixed(6)]).toEqual([line.time, line.p_up_5]);
  for (const [name, value] of Object.entries(rest))
    expect(name.startsWith('feature_') ? `${Math.fround(line[name])}` : line[name]).toBe(`${value}`);
  const [bid, ask] = ['bids', 'asks'].map((side) => Number(readCsv(file)[200][`${side}[0].amount`]));
  expect(rest.feature_imbalance1).toBeCloseTo((bid - ask) / (bid + ask), 3);
});

test('rows that are written in several batches, on threads, are those of one batch', async () => {
  // With the features, a batch has about 15,000 rows. Both edges fall inside a series, and between two decisions.
  const file = tardisFile(path('long.csv'), ['ABC', 'XYZ'], { day: 2, rows: 16_001 });
  const linesOf = async (...flags) => {
    await succeed('predict', file, '--model', path('run'), '--output', path('long-out.csv'), ...flags);
    return readFileSync(path('long-out.csv'), 'latin1')
      .split('\n')
      .map((line) => line.split(',', 8).join());
  };
  const [whole, cut] = [await linesOf('--with', 'move'), await linesOf('--with', 'move,features')];
  expect(cut).toHaveLength(2 + 2 * 16_001);
  expect(cut.findIndex((line, at) => line !== whole[at])).toBe(-1);
});

describe('the trades of the backtest', () => {
  const evaluate = (...flags) => warpline('evaluate', '--models-dir', path('run'), ...flags);

  test("add up to each model's result in each book", async () => {
    await evaluate('--trades', path('trades.csv'));
    const trades = readCsv(path('trades.csv'));
    expect(trades.length).toBeGreaterThan(50);
    for (const { fold, seed, books } of summary.runs) {
      for (const { symbol, learnedPolicy } of books) {
        const own = trades.filter(
          (row) => `${row.fold} ${row.seed} ${row.symbol} ${row.part}` === `${fold} ${seed} ${symbol} test`,
        );
        expect(own).toHaveLength(learnedPolicy.trades);
        expect(total(own, 'quantity')).toBe(0);
        for (const [column, key] of [
          ['net', 'net'],
          ['gross', 'gross'],
          ['fee', 'fees'],
          ['spread_cost', 'spreadCost'],
        ])
          expect(total(own, column)).toBeCloseTo(learnedPolicy[key], 6);
        const cash = own.reduce((sum, { quantity, price, fee }) => sum - quantity * price - fee, 0);
        expect(cash).toBeCloseTo(learnedPolicy.net, 4);
      }
    }
    await evaluate('--trades', path('trades.parquet'));
    const stored = await parseParquet(readFileSync(path('trades.parquet')));
    expect(stored.map(({ time, net }) => [formatTime(time), `${net}`])).toEqual(
      trades.map(({ time, net }) => [time, net]),
    );
  });

  test('replace only an earlier output', async () => {
    expect((await evaluate('--trades', path('trades.csv'))).code).toBe(0);
    expectFailure(await evaluate('--trades', path('small.toml')), 2, /would be lost. Give --trades another/);
    expectFailure(await evaluate('--trades', path('a.csv'), '--output', path('a.csv')), 2, /both name/);
  });
});

test.each([
  [['--with', 'mids'], /Give some of mid,spread/],
  [['--output', 'out.parquet.gz'], /compressed already/],
])('predict refuses %j', async (flags, message) => {
  expectFailure(await warpline('predict', day, '--model', path('run'), ...flags), 2, message);
});
