import { fromRows, survey } from '@warpline/order-book';
import { describeDevices, expectSame } from '@warpline/testing';
import { expect, test, vi } from 'vitest';
import { DraftStore } from '../src/dataset/draft-store.ts';
import { loadSnapshots } from '../src/dataset/load.ts';
import { OPENING, smallSettings, untidyRows } from './support/markets.ts';

const DAY = 86_400n * 10n ** 9n;
const config = smallSettings();

// Books that interleave: one whose tick shrinks late and that has a stub quote, one that runs over midnight and comes
// back after a pause, one too short to use, one that is left out, and short ones of other ticks that share a piece.
const rows = [
  ...untidyRows({ seed: 1, rows: 12_000 }).map((row, at) => ({
    ...row,
    exchangeTime: row.time - BigInt(1000 + at),
    bids: at === 3000 ? [[row.bids[0][0] - 0.05, 1]] : at === 70 ? [row.bids[0], [-1e8, 1]] : row.bids,
  })),
  ...untidyRows({ seed: 2, rows: 1500, symbol: 'B' }),
  ...untidyRows({ seed: 3, rows: 700, symbol: 'B', start: (OPENING / DAY + 1n) * DAY - 10n ** 10n }),
  ...[333, 640, 417].flatMap((count, at) =>
    untidyRows({ seed: 6 + at, rows: count, symbol: `D${at}`, tick: 2 ** at }),
  ),
  ...untidyRows({ seed: 4, rows: 20, symbol: 'C' }),
  ...untidyRows({ seed: 5, rows: 600, symbol: 'ESH5-ESM5' }),
].sort((a, b) => Number(a.time - b.time));

describeDevices('loading from drafts', (device) => {
  async function loadOnce(given = rows) {
    const read = vi.fn(() => given);
    const drafts = new DraftStore(() => device, 0, 2 ** 18);
    const found = await survey([fromRows('rows', read)], { minSeriesSnapshots: 51, onDraft: drafts.add });
    const snapshots = await loadSnapshots(device, found, config, undefined, { drafts });
    return { snapshots, readings: read.mock.calls.length };
  }

  async function expectAsFromSecondPass(snapshots) {
    using again = await loadSnapshots(device, snapshots.survey, config);
    expectSame(await snapshots.features[0].read(), await again.features[0].read());
    for (const [name, column] of Object.entries(again.columns))
      expectSame(await snapshots.columns[name].read(), await column.read());
    expect(snapshots.calendar.times).toEqual(again.calendar.times);
    expect(snapshots.feedDelays).toEqual(again.feedDelays);
  }

  test('reads the rows once, gives the bits of a second pass, and keeps no memory', async () => {
    const before = device.liveBytes;
    const { snapshots, readings } = await loadOnce();
    expect(readings).toBe(1);
    expect(snapshots.survey.series.map(({ tick }) => tick).sort()).toEqual([0.05, 0.25, 0.25, 1, 2, 4]);
    expect(snapshots.calendar.times.size).toBe(2);
    await expectAsFromSecondPass(snapshots);
    snapshots.dispose();
    await device.synchronize();
    expect(device.liveBytes).toBe(before);
  });

  test('reads them again if the drafts would leave the data no room', async () => {
    const memory = vi.spyOn(device, 'memory').mockReturnValue({ free: 2 ** 20, total: 2 ** 30 });
    const { snapshots, readings } = await loadOnce().finally(() => memory.mockRestore());
    expect(readings).toBe(2);
    await expectAsFromSecondPass(snapshots);
  });
});
