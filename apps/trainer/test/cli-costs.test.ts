// Markets whose right verdict is known, because the test makes them.
import { readFileSync, writeFileSync } from 'node:fs';
import { seeded } from '@warpline/testing';
import { beforeAll, describe, expect, test } from 'vitest';
import { readJson, smallConfig, succeed } from './support/cli.ts';
import { cmeFile } from './support/cme.ts';
import { scratch } from './support/scratch.ts';

const path = scratch();
const small = ['--config', smallConfig(path('small.toml')), '--steps', 200];
const HEADER =
  'exchange,symbol,timestamp,local_timestamp,asks[0].price,asks[0].amount,bids[0].price,bids[0].amount,' +
  'asks[1].price,asks[1].amount,bids[1].price,bids[1].amount';

/**
 * Writes samples 10 ms apart, whose best sizes show which way the mid will drift. The drift changes with chance
 * `turns` at each row. The second level lies 200 ticks away.
 */
function market(
  name,
  { day = 1, start = 10_000, tick = 0.01, spread = 1, delayMs = 0, touch = 100, turns = 0.04 } = {},
) {
  const random = seeded(name.length);
  const lines = [HEADER];
  const price = (ticks) => Number((ticks * tick).toFixed(6));
  for (let row = 0, bid = start, drift = 1; row < 12_000; row++) {
    if (random.uniform() < turns) drift = random.below(2) * 2 - 1;
    const time = 1000 * (Date.UTC(2024, 6, day) + 10 * row);
    const size = (side) => (touch * (side === drift ? 3 : 1) * (1 + random.uniform())).toPrecision(4);
    const levels = [
      price(bid + spread),
      size(-1),
      price(bid),
      size(1),
      price(bid + 200),
      100,
      price(bid - 200),
      100,
    ];
    lines.push(['venue', name, time - 1000 * delayMs, time, ...levels].join());
    bid += drift * random.below(3);
  }
  writeFileSync(path(`${name}-${day}.csv`), `${lines.join('\n')}\n`);
  return path(`${name}-${day}.csv`);
}

async function train(name, ...args) {
  const { stdout } = await succeed('train', ...args, ...small, '--out', path(name));
  return { stdout, ...readJson(path(name, 'summary.json')) };
}

describe('a lasting edge', () => {
  const data = market('LASTING');
  let run: Awaited<ReturnType<typeof train>>;
  beforeAll(async () => {
    // These validation rows are too few to prove a profit on, and must not hide the one on the test rows.
    run = await train('lasting', data, '--fee', '0.2bp', '--set', 'split.validation=0.03');
  });

  async function evaluate(...args) {
    const { stdout } = await succeed(
      'evaluate',
      '--models-dir',
      path('lasting'),
      ...args,
      '--output',
      path('scores.json'),
    );
    return { stdout, ...readJson(path('scores.json')) };
  }

  test('survives costs, and pays its fee in basis points of what it trades', () => {
    expect(run.verdict).toMatchObject({
      survivesCosts: true,
      headline: 'There is a signal, and it survives costs.',
    });
    const { fees, turnover, units } = run.runs[0].policy;
    expect(fees).toBeCloseTo(0.2e-4 * turnover, 9);
    expect(turnover / units).toBeGreaterThan(80);
    expect(run.stdout).toMatch(/cut short: --steps 200 stopped .*the policy/);
  });

  test('is traded by predict too', async () => {
    const { stdout } = await succeed(
      'predict',
      data,
      '--model',
      path('lasting/fold-0/seed-1/model.safetensors'),
    );
    const rows = stdout.trimEnd().split('\n').slice(1);
    const bids = readFileSync(data, 'utf8')
      .trimEnd()
      .split('\n')
      .slice(1)
      .map((line) => Number(line.split(',')[6]));
    const gross = rows
      .slice(-3600, -2)
      .reduce(
        (sum, row, index) => sum + row.split(',').at(-1) * (bids[8402 + index] - bids[8401 + index]),
        0,
      );
    expect(gross / run.runs[0].policy.gross).toBeCloseTo(1, 2);
  });

  test('gets the same verdict from evaluate, and another under other costs', async () => {
    const same = await evaluate();
    expect([same.verdict.headline, same.books]).toEqual([run.verdict.headline, run.books]);
    expect(same.stdout).toContain(run.verdict.headline);
    for (const costs of [
      ['--fee', '50bp'],
      ['--latency', '5s'],
      ['--size', 450],
    ]) {
      expect((await evaluate(...costs)).verdict, costs.join(' ')).toMatchObject({
        signal: true,
        survivesCosts: false,
      });
    }
  });

  test('earns in proportion to a size that the best quotes hold, and nothing at one that the book does not', async () => {
    expect((await evaluate('--size', 10)).runs[0].policy.net).toBeCloseTo(10 * run.runs[0].policy.net, 6);
    const tooLarge = await evaluate('--size', 1e6);
    expect(tooLarge.runs[0].policy).toMatchObject({ trades: 0, net: 0 });
    expect(tooLarge.stdout).toMatch(/no order filled. Lower --size.*learned under other costs/s);
  });

  test('is not confirmed by later noise, even if the old files are given with it', async () => {
    const { verdict, folds } = await evaluate(data, market('LASTING', { day: 2, turns: 1 }));
    expect(folds.map(({ part }) => part)).toEqual(['test', 'after training', 'overlaps training']);
    expect(verdict).toMatchObject({
      survivesCosts: false,
      details: expect.arrayContaining([expect.stringContaining('outside the run')]),
    });
  });

  test('gets no verdict on the rows that it was trained on', async () => {
    const { verdict } = await evaluate(data, '--to', '2024-07-01T00:01:00Z');
    expect(verdict).toMatchObject({ signal: false, headline: expect.stringContaining('no verdict') });
  });
});

test("an edge that is gone within the feed's delay does not survive", async () => {
  const { verdict, horizons, books, stdout } = await train('late', market('LATE', { delayMs: 2000 }));
  expect(verdict).toMatchObject({ signal: true, survivesCosts: false });
  expect([horizons[0].auc > 0.9, Math.abs(horizons[0].fillAuc - 0.5) < 0.1, books[0].feedDelayMs]).toEqual([
    true,
    true,
    2000,
  ]);
  expect(stdout).toContain("The feed's median delay is 2,000 ms");
});

test('an edge that is gone by the next sample does not survive, unless the samples are said to be every event', async () => {
  const args = [market('BRIEF', { turns: 1, spread: 0 }), '--horizons', 1, '--set', 'policy.interval=1'];
  expect((await train('sampled', ...args)).verdict).toMatchObject({ signal: true, survivesCosts: false });
  expect((await train('complete', ...args, '--fill', 'in-force')).verdict.survivesCosts).toBe(true);
});

test('an edge on best quotes that hold next to nothing does not survive', async () => {
  const { verdict } = await train('dust', market('DUST', { touch: 0.0001 }));
  expect(verdict).toMatchObject({ signal: true, survivesCosts: false });
});

test('an expensive book that loses a little does not drown a cheap one that earns much', async () => {
  const files = [
    market('CHEAP', { tick: 0.00001 }),
    market('DEAR', { start: 6_000_000, spread: 30, turns: 0.3 }),
  ];
  const { verdict, books, runs } = await train('mixed', ...files);
  expect([verdict.survivesCosts, ...books.map((book) => book.verdict.survivesCosts)]).toEqual([
    true,
    true,
    false,
  ]);
  expect(runs[0].policy).toMatchObject({
    unit: 'bp',
    net: expect.closeTo(books[0].verdict.netBp + books[1].verdict.netBp, 6),
  });
});

test('coin tosses show no signal when each trade comes just before its book', async () => {
  const { verdict, data } = await train('tosses', cmeFile(path('cme.csv')));
  expect([verdict.headline, data.snapshots]).toEqual(['No signal was found.', 9000]);
});
