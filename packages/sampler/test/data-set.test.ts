import { ArgumentError, DisposedError, openDevice } from '@warpline/cuda-core';
import { DataSet, WindowReader, WindowSampler } from '@warpline/sampler';
import { describeDevices, describeRuns, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { bytesOf, expectBatch, numberedRows, randomBytes } from './reference.ts';

const BOOK_RECORD = {
  bidPrice: { dtype: 'f32', shape: [10], offset: 0 },
  askPrice: { dtype: 'f32', shape: [10], offset: 40 },
  bidSize: { dtype: 'f32', shape: [10], offset: 80 },
  askSize: { dtype: 'f32', shape: [10], offset: 120 },
  mid: { dtype: 'f32', offset: 160 },
  spread: { dtype: 'f32', offset: 164 },
  flags: { dtype: 'u32', offset: 168 },
  time: { dtype: 'u64', offset: 176 },
  sequence: { dtype: 'u64', offset: 184 },
  regime: { dtype: 'f32', shape: [6], offset: 192 },
};
const UNALIGNED_RECORD = {
  side: { dtype: 'u8', offset: 0 },
  price: { dtype: 'f64', offset: 1 },
  sizes: { dtype: 'f16', shape: [2, 3], offset: 9 },
};

describeRuns('packed records', (device, run) => {
  test.each([
    [216, BOOK_RECORD],
    [23, UNALIGNED_RECORD],
  ])('every field of a %i-byte record comes back right', (recordBytes, fields) => {
    const records = randomBytes(seeded(2), 100 * recordBytes);
    const data = new DataSet(device, { lengths: [60, 40], fields, recordBytes });
    data.writeRecords(records.subarray(70 * recordBytes), { series: 1, row: 10 });
    data.writeRecords(records.subarray(0, 70 * recordBytes));
    for (const [name, field] of Object.entries(data.fields)) {
      const width = field.byteLength / 100;
      const byteOf = (_, at) =>
        records[Math.floor(at / width) * recordBytes + fields[name].offset + (at % width)];
      expectSame(bytesOf(field.readSync()), new Uint8Array(field.byteLength).map(byteOf));
    }
    const sampler = new WindowSampler(data, { length: 32 });
    const batch = sampler.createBatch(19, { window: Object.keys(fields), next: Object.keys(fields) });
    run(() => sampler.sample(batch));
    expectBatch(sampler, batch);
  });
});

describeDevices('DataSet', (device) => {
  const pairs = () =>
    new DataSet(device, {
      lengths: [2, 3],
      fields: { a: { dtype: 'i32' }, b: { dtype: 'f32', shape: [2] } },
    });

  test('columns arrive in chunks, in any order, and a refused chunk writes nothing', () => {
    const data = pairs();
    data.writeColumns({ a: [4, 5], b: [7, 8, 9, 10] }, { series: 1, row: 1 });
    data.writeColumns({ a: new Int32Array([1, 2, 3]), b: new Float32Array([1, 2, 3, 4, 5, 6]) });
    expect(() => data.writeColumns({ a: [0, 0], b: [0, 0] })).toThrow('a has 2 rows, but b has 1');
    expect(() => data.writeColumns({ a: [0], b: [0] })).toThrow('whole rows of 2 values');
    expect(() => data.writeColumns({ a: [0, 0, 0] }, { series: 0 })).toThrow(
      'do not fit in series 0, which has 2 rows',
    );
    expect(() => data.writeColumns({ a: [0], c: [0] })).toThrow("unknown key 'c'");
    expectSame(data.fields.a.readSync(), [1, 2, 3, 4, 5]);
    expectSame(data.fields.b.readSync(), [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
  });

  test('records longer than the staging buffer arrive whole', () => {
    const fields = { last: { dtype: 'u32', offset: 2 ** 20 - 4 } };
    const data = new DataSet(device, { lengths: [35], fields, recordBytes: 2 ** 20 });
    const records = new Uint32Array(35 * 2 ** 18);
    const marks = Array.from({ length: 35 }, (_, row) => row + 100);
    for (const [row, mark] of marks.entries()) records[(row + 1) * 2 ** 18 - 1] = mark;
    data.writeRecords(records);
    expectSame(data.fields.last.readSync(), marks);
  });

  test('disposing frees what was allocated, and leaves what was borrowed', () => {
    const borrowed = device.tensor('f32', [9]);
    const data = new DataSet(device, { lengths: [9], fields: { borrowed, own: { dtype: 'f64' } } });
    const sampler = new WindowSampler(data, { length: 2 });
    const batch = sampler.createBatch(3, { window: ['own'] });
    data.dispose();
    expect(() => sampler.sample(batch)).toThrow(DisposedError);
    sampler.dispose();
    batch.dispose();
    const owned = [data.fields.own, batch.anchors, batch.window.own, ...Object.values(sampler.state())];
    expect(owned.every((tensor) => tensor.disposed)).toBe(true);
    expect(borrowed.disposed).toBe(false);
  });

  const f32 = (...shape) => device.tensor('f32', shape);
  const i32 = (...shape) => device.tensor('i32', shape);
  const dataSet = (options) => new DataSet(device, { lengths: [4], fields: {}, ...options });
  const sampler = (options = {}) =>
    new WindowSampler(numberedRows(device, [9, 9]), { length: 2, ...options });
  const twice = (tensor) => ({ window: { row: tensor }, next: { row: tensor } });

  test.each([
    ['lengths must be an array', () => dataSet({ lengths: 4 })],
    ['ranges must be an array', () => sampler({ ranges: new Array(2 ** 32 - 1) })],
    ['a name in window must be', () => sampler().createBatch(1, { window: [Object.create(null)] })],
    ['lengths[1] must be a whole number', () => dataSet({ lengths: [4, -1] })],
    ['fields.x must be of shape [4, ...]', () => dataSet({ fields: { x: f32(5) } })],
    ['fields.x must be contiguous', () => dataSet({ fields: { x: f32(4, 2, 3).columns(1) } })],
    ['fields.x must be a tensor, or a layout', () => dataSet({ fields: { x: new Float32Array(4) } })],
    ['same device', () => dataSet({ fields: { x: openDevice('cpu').tensor('f32', [4]) } })],
    ['tables.x must be of shape [1, ...]', () => dataSet({ tables: { x: f32(4) } })],
    [
      'fit in a record of 8 bytes',
      () => dataSet({ fields: { x: { dtype: 'f64', offset: 1 } }, recordBytes: 8 }),
    ],
    ['whole records of 8 bytes', () => dataSet({ recordBytes: 8 }).writeRecords(new Uint8Array(9))],
    ["unknown key 'lookAhead'", () => sampler({ lookAhead: 1 })],
    ["unknown key 'seed'", () => new WindowReader(pairs(), { length: 1, seed: 1 })],
    ['length must be a whole number', () => sampler({ length: 0 })],
    ['the field must be f32', () => sampler({ scaling: { row: { shift: f32(1), scale: f32(1) } } })],
    [
      'shift must be of 2 elements',
      () => new WindowReader(pairs(), { length: 1, scaling: { b: { shift: f32(1) } } }),
    ],
    ['needs a nextOffset', () => sampler({ nextOffset: 0 }).createBatch(1, { next: ['row'] })],
    ['must be one of [row]', () => sampler().sample({ window: { rows: i32(3, 2) } })],
    ['window.row must be i32', () => sampler().sample({ window: { row: f32(3, 2) } })],
    ['must be of shape [3, 2]', () => sampler().sample({ anchors: i32(3), window: { row: i32(2, 3) } })],
    ['must not share memory', () => sampler().sample(twice(i32(3, 2)))],
    ['at least one tensor', () => sampler().sample({})],
    ['batch.series must be a tensor', () => sampler().gather({ anchors: i32(3) })],
  ])('bad input is refused: %s', (message, call) => {
    expect(call).toThrow(ArgumentError);
    expect(call).toThrow(message);
  });
});
