import { compareFingerprint, fromRows, type RowOptions, survey, syntheticMarket } from '@warpline/order-book';
import { expect, test } from 'vitest';
import { fileOf } from './support/read.ts';
import { dbn, OPEN, record } from './support/records.ts';

/** What release 0.1.0 gave for the synthetic market below. */
const VERSION_1 = '70284044f15ee9fbc3c2023270e7129ade36be95f3cc6d5e123e38d470ba9d25';

test('a version 1 fingerprint is recognised', async () => {
  const data = await survey([syntheticMarket({ rows: 500, seed: 7 })]);
  expect(data.fingerprint).toMatch(/^2:[0-9a-f]+$/);
  expect(compareFingerprint(data, VERSION_1)).toBe('same');
  expect(compareFingerprint(data, data.fingerprint)).toBe('same');
  expect(compareFingerprint(await survey([syntheticMarket({ rows: 500 })]), VERSION_1)).toBe('different');
});

test('a version 1 fingerprint proves nothing where flags changed the snapshots', async () => {
  const split = await survey([fileOf(dbn([record(0), record(1, { flags: 0 }), record(2)]))]);
  const unsplit = await survey([fileOf(dbn([record(0), record(1, { flags: 0 }), record(1)]))]);
  expect(compareFingerprint(split, VERSION_1)).toBe('unknown');
  expect(compareFingerprint(unsplit, VERSION_1)).toBe('different');
  expect(compareFingerprint(split, unsplit.fingerprint)).toBe('different');
});

test('a version 1 fingerprint proves nothing where a side priced at 0 was dropped, but does for an empty side', async () => {
  const compare = async (bids) => {
    const rows = [[[1, 1]], bids].map((bids, row) => ({
      symbol: 'X',
      time: OPEN + BigInt(row),
      bids,
      asks: [[2, 1]],
    }));
    return compareFingerprint(await survey([fromRows('rows', () => rows)]), VERSION_1);
  };
  expect(
    await compare([
      [0, 1],
      [0, 1],
    ]),
  ).toBe('unknown');
  expect(await compare([])).toBe('different');
});

test('the fingerprint covers the exchange times and whether every event is there', async () => {
  const fingerprint = async (exchangeTime?: bigint, options?: RowOptions) =>
    (
      await survey([
        fromRows(
          'rows',
          () => [{ symbol: 'X', time: OPEN, exchangeTime, bids: [[1, 1]], asks: [[2, 1]] }],
          options,
        ),
      ])
    ).fingerprint;
  const all = [
    fingerprint(),
    fingerprint(OPEN - 1n),
    fingerprint(OPEN - 2n),
    fingerprint(undefined, { hasEveryEvent: true }),
  ];
  expect(new Set(await Promise.all(all)).size).toBe(4);
});
