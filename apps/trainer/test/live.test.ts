import { writeFileSync } from 'node:fs';
import { formatTime } from '@warpline/order-book';
import { beforeAll, describe, expect, test } from 'vitest';
import { InputError, LivePredictor } from '../dist/index.js';
import { RESTLESS_POLICY, smallConfig, succeed } from './support/cli.ts';
import { OPENING, untidyRows } from './support/markets.ts';
import { scratch } from './support/scratch.ts';
import { parseCsv } from './support/tables.ts';

const path = scratch();
const HOUR = 3_600_000_000_000n;

/** Two books, with repeated times, one-sided rows, a pause, an opening tick that the first row hides, and a finer one later. */
function market(seed, rows, start) {
  const book = (symbol, tick) =>
    untidyRows({ seed: seed + symbol.length, rows, symbol, tick, start }).map((row, at, all) => ({
      ...row,
      ...(at === 0 && { bids: [[4 * tick, 5]], asks: [[8 * tick, 5]] }),
      ...(at % 97 === 96 && { bids: row.bids.map(([price, size]) => [price - tick / 2, size]) }),
      time: all[at % 11 === 10 ? at - 1 : at].time + (at > 0.4 * rows ? HOUR : 0n),
      extra: { funding: at % 3 === 1 ? null : Math.sin(at) },
    }));
  return [...book('A', 0.25), ...book('BB', 0.5)].sort((a, b) => Number(a.time - b.time));
}

function writeTable(name, rows) {
  const levels = Array.from({ length: 10 }, (_, level) => level);
  const names = ['bid', 'ask'].flatMap((side) =>
    levels.map((at) => `${side}_price_${at + 1},${side}_size_${at + 1}`),
  );
  const lines = rows.map(({ time, symbol, bids, asks, trade, extra }) => {
    const cells = [bids, asks].flatMap((side) => levels.map((level) => side[level]?.join() ?? ','));
    return [time, symbol, ...cells, trade, extra.funding].join();
  });
  writeFileSync(
    path(name),
    `${[['time,symbol', ...names, 'trade_volume,funding'].join(), ...lines].join('\n')}\n`,
  );
  return path(name);
}

// In a table, a volume of 0 is no trade.
const withTrades = (rows) => rows.map((row) => ({ ...row, trade: row.trade || undefined }));
const [trained, later] = [market(1, 1500, OPENING), market(5, 500, OPENING + 48n * HOUR)].map(withTrades);
const [trainedFile, laterFile] = [writeTable('trained.csv', trained), writeTable('later.csv', later)];

const FEATURES = {
  mirrored: `{
    trend: (book, past) => past.average(book.mid - past.previous(book.mid), { snapshots: 9 }),
    third: (book, past) => past.lastWhen(book.isTrade, book.tradeVolume, { skip: 2 }),
    hour: (book) => Math.sin(book.timeOfDay) + Math.log(book.bidSize[0] * book.tick),
  }`,
  extra: '{ funding: (book, past) => past.lastWhen(!Number.isNaN(book.extra.funding), book.extra.funding) }',
};
const featuresOf = (run) => (run in FEATURES ? path(`${run}.mjs`) : undefined);
const featureFlags = (run) => (run in FEATURES ? ['--features', featuresOf(run)] : []);

beforeAll(async () => {
  const train = (run, ...flags) =>
    succeed(
      'train',
      trainedFile,
      '--config',
      smallConfig(path('small.toml')),
      '--device',
      'cpu',
      '--steps',
      20,
      ...featureFlags(run),
      ...RESTLESS_POLICY,
      ...flags,
      '--out',
      path(run),
    );
  for (const [run, text] of Object.entries(FEATURES))
    writeFileSync(featuresOf(run), `export default ${text};`);
  await train('ensemble', '--folds', 2, '--trials', 2, '--fee', '2bp', '--size', 150);
  await train(
    'mirrored',
    '--set',
    'features.use=["bidSize1", "flow"]',
    '--set',
    'forecaster.boostStrength=2',
    '--fee',
    0.01,
  );
  await train('extra', '--set', 'features.use=["imbalance"]', '--set', 'features.precision="full"');
});

test.each([
  ['ensemble', 'trained'],
  ['ensemble', 'later'],
  ['ensemble/fold-0/seed-2/model.safetensors', 'later'],
  ['mirrored', 'later'],
  ['extra', 'later'],
])('%s gives what predict gives on the %s rows', async (model, data) => {
  const [rows, file] = data === 'later' ? [later, laterFile] : [trained, trainedFile];
  using predictor = await LivePredictor.load(path(model), { features: featuresOf(model) });
  const answers = new Map(
    rows.map((row) => [`${formatTime(row.time)} ${row.symbol}`, predictor.predict(row)]),
  );
  const { stdout } = await succeed(
    'predict',
    file,
    '--model',
    path(model),
    '--device',
    'cpu',
    ...featureFlags(model),
  );
  const expected = parseCsv(stdout);
  expect([...answers.values()].filter(({ status }) => status !== 'oneSided')).toHaveLength(expected.length);
  if (model === 'ensemble') expect(new Set(expected.map(({ position }) => position)).size).toBeGreaterThan(2);
  for (const { time, symbol, p_up_5, p_up_20, position } of expected) {
    const answer = answers.get(`${time} ${symbol}`);
    expect([answer.status, answer.position]).toEqual([
      p_up_5 === '' ? 'warmingUp' : 'ready',
      Number(position),
    ]);
    if (p_up_5 === '') continue;
    const [short, long] = answer.probabilities;
    expect(Math.max(Math.abs(short - p_up_5), Math.abs(long - p_up_20))).toBeLessThan(1e-6);
  }
});

describe('a bad row', () => {
  const rows = later.filter(({ symbol }) => symbol === 'A').slice(0, 80);
  const next = { ...rows[70], time: rows[70].time + 1n };

  test.each([
    ['an earlier time', { time: rows[0].time }, /time runs backwards/],
    ['milliseconds', { time: next.time / 1_000_000n }, /reads as 1970-.* Give nanoseconds/],
    ['a price that is NaN', { bids: [[Number.NaN, 1]] }, /lists of \[price, size\]/],
    ['a feature that is infinite', { bids: [[-9, 0]] }, /The feature hour is -Infinity at 2024/],
  ])('with %s is refused, and changes no later answer', async (_, change, message) => {
    using predictor = await LivePredictor.load(path('mirrored'), { features: featuresOf('mirrored') });
    const expected = rows.map((row) => predictor.predict(row));
    predictor.reset();
    const answers = rows.slice(0, 71).map((row) => predictor.predict(row));
    expect(() => predictor.predict({ ...next, ...change })).toThrow(message);
    expect(() => predictor.predict({ ...next, ...change })).toThrow(InputError);
    expect([...answers, ...rows.slice(71).map((row) => predictor.predict(row))]).toEqual(expected);
  });

  test('that is crossed keeps the position, and a halt ends the series', async () => {
    using predictor = await LivePredictor.load(path('ensemble'));
    const { position } = rows
      .slice(0, 71)
      .map((row) => predictor.predict(row))
      .at(-1);
    const at = (step, change) => predictor.predict({ ...next, time: next.time + step, ...change });
    expect(at(0n, { asks: [[-99, 1]] })).toEqual({ status: 'crossed', probabilities: null, position });
    expect(at(1n, { event: 'halt' })).toEqual({ status: 'halted', probabilities: null, position: 0 });
    expect(at(2n, { event: 'resume' }).status).toBe('warmingUp');
    predictor.dispose();
    expect(() => at(3n, {})).toThrow(/was disposed/);
  });
});

test('features must be the ones of training, and their columns must be given', async () => {
  const load = (features) => LivePredictor.load(path('extra'), { features });
  await expect(load()).rejects.toThrow(/funding is missing.\nGive the option `features`/);
  await expect(load({ funding: (book) => -book.extra.funding })).rejects.toThrow(/funding has changed/);
  using predictor = await load(featuresOf('extra'));
  expect(() => predictor.predict({ ...later[0], extra: undefined })).toThrow(/extra lacks "funding"/);
});
