import { formatTime } from '@warpline/order-book';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { csvEncoder } from '../src/table/csv-rows.ts';
import { encodeRowGroup, joinRowGroups } from '../src/table/parquet.ts';
import { parseParquet } from './support/tables.ts';

const cellsOf = (type, values) =>
  String(Buffer.from(csvEncoder([{ type, names: ['x'] }])({ rows: values.length, values: [values] })))
    .split('\n')
    .slice(0, -1);
const forLists = (item, check) =>
  fc.assert(fc.property(fc.array(item, { maxLength: 50 }), check), { seed: 1 });

test('times are written as formatTime writes them, across midnights and in any order', () => {
  const nearMidnight = fc.bigInt(-3n, 3n).map((offset) => 19_000n * 86_400n * 10n ** 9n + offset);
  forLists(fc.oneof(fc.bigInt(0n, 2n ** 63n - 1n), nearMidnight), (times) => {
    expect(cellsOf('time', BigInt64Array.from(times))).toEqual(times.map(formatTime));
  });
});

test('probabilities are rounded as toFixed rounds them', () => {
  const sixteenths = fc.integer({ min: 0, max: 2 ** 16 }).map((count) => count / 2 ** 16);
  forLists(fc.oneof(fc.float({ min: 0, max: 1 }), sixteenths), (values) => {
    const expected = values.map((value) => (Number.isNaN(value) ? '' : value.toFixed(6)));
    expect(cellsOf('probability', Float32Array.from(values))).toEqual(expected);
  });
});

test('floats read back as they were', () => {
  const nearPowers = fc.tuple(fc.integer({ min: -12, max: 12 }), fc.integer({ min: -2, max: 2 }));
  const float = fc.oneof(
    fc.float({ noNaN: true }),
    nearPowers.map(([power, steps]) => Math.fround(10 ** power * (1 + steps * 2 ** -24))),
  );
  forLists(float, (values) => {
    expect(cellsOf('f32', Float32Array.from(values)).map(Math.fround)).toEqual(
      values.map((value) => value + 0),
    );
  });
  forLists(fc.double({ noNaN: true }), (values) => {
    expect(cellsOf('f64', Float64Array.from(values))).toEqual(values.map(String));
  });
});

test.each([0, 3])('%i row groups that were encoded apart make one Parquet file', async (count) => {
  const groups = [
    { type: 'time', names: ['time'] },
    { type: 'text', names: ['symbol'], labels: [['A'], ['B']] },
  ];
  const rows = Array.from({ length: 100 * count }, (_, row) => ({
    time: 1_700_000_000_123_456_789n + BigInt(row),
    symbol: 'AB'[row % 2],
  }));
  const rowGroups = Array.from({ length: count }, (_, group) => {
    const own = rows.slice(100 * group, 100 * (group + 1));
    const values = [BigInt64Array.from(own, ({ time }) => time), Int32Array.from(own, (_, row) => row % 2)];
    return encodeRowGroup(groups, { rows: own.length, values });
  });
  const parts = [];
  for await (const part of joinRowGroups(groups, rowGroups)) parts.push(part);
  expect(await parseParquet(Buffer.concat(parts))).toEqual(rows);
});
