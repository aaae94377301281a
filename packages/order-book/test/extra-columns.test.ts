import { fromRows, survey } from '@warpline/order-book';
import { expect, test } from 'vitest';

const START = 1_719_792_000_000_000_000n;

function source(extras, extraColumns = ['funding', 'Open Interest']) {
  const rows = extras.map(([step, extra]) => ({
    symbol: 'XYZ',
    time: START + BigInt(step),
    bids: [[99, 1]],
    asks: [[100, 2]],
    extra,
  }));
  return fromRows('mine', () => rows, { extraColumns });
}

const ROWS = [
  [0, { funding: 0.5, 'Open Interest': 7 }],
  [1, { funding: 9 }],
  [1, { funding: -1, 'Open Interest': null }],
  [2, undefined],
];

test("a snapshot has its last row's extra columns, in the order asked for", async () => {
  const data = await survey([source(ROWS)], { extraColumns: ['Open Interest', 'funding'] });
  const { value: chunk } = await data.chunks().next();
  expect(data.extraColumns).toEqual(['Open Interest', 'funding']);
  expect([...chunk.extra]).toEqual([7, 0.5, Number.NaN, -1, Number.NaN, Number.NaN]);
});

test('only the columns that are loaded play a part in the fingerprint', async () => {
  const changed = ROWS.with(0, [0, { funding: 0.5, 'Open Interest': 8 }]);
  const fingerprint = async (rows, extraColumns) =>
    (await survey([source(rows)], { extraColumns })).fingerprint;
  expect(await fingerprint(ROWS)).toBe(await fingerprint(ROWS.map(([step]) => [step])));
  expect(await fingerprint(changed, ['funding'])).toBe(await fingerprint(ROWS, (name) => name === 'funding'));
  expect(await fingerprint(changed, () => true)).not.toBe(await fingerprint(ROWS, () => true));
});

test('a column that is absent, undeclared or infinite is refused', async () => {
  await expect(survey([source(ROWS)], { extraColumns: ['fundng'] })).rejects.toThrow(
    'mine: there is no extra numeric column "fundng". It has "funding", "Open Interest".',
  );
  await expect(survey([source(ROWS, ['funding'])])).rejects.toThrow(/row 1: extra has "Open Interest"/);
  await expect(survey([source([[0, { funding: 1e39 }]])], { extraColumns: ['funding'] })).rejects.toThrow(
    /row 1: an extra column is infinite/,
  );
});
