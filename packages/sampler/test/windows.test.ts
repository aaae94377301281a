import { cast, DeviceFault, DTYPES, fill } from '@warpline/cuda-core';
import { DataSet, WindowReader, WindowSampler } from '@warpline/sampler';
import { describeRuns, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { expectBatch, filled, numberedRows } from './reference.ts';

const LAYOUTS = ['batch-major', 'time-major'];

describeRuns('windows', (device, run) => {
  test.each([
    ['batch-major', [2, 3, 4, 10, 11, 12], [4, 5, 6, 12, 13, 14]],
    ['time-major', [2, 10, 3, 11, 4, 12], [4, 12, 5, 13, 6, 14]],
  ])('are laid out %s', (layout, window, next) => {
    const reader = new WindowReader(numberedRows(device, [10, 5]), { length: 3, nextOffset: 2, layout });
    const batch = reader.createBatch(2, {
      window: ['row'],
      next: ['row'],
      newest: ['row'],
      nextNewest: ['row'],
    });
    batch.series.write([0, 1]);
    batch.anchors.write([2, 0]);
    run(() => reader.gather(batch));
    expectSame(batch.window.row.readSync(), window);
    expectSame(batch.next.row.readSync(), next);
    expectSame(batch.newest.row.readSync(), [4, 12]);
    expectSame(batch.nextNewest.row.readSync(), [6, 14]);
  });

  test('a u64 time comes back exact', () => {
    const data = new DataSet(device, { lengths: [1], fields: { time: { dtype: 'u64' } } });
    data.writeColumns({ time: [1719980600229734044n] });
    const sampler = new WindowSampler(data, { length: 1, nextOffset: 0 });
    const batch = sampler.createBatch(2, { window: ['time'] });
    run(() => sampler.sample(batch));
    expect([...batch.window.time.readSync()]).toEqual([1719980600229734044n, 1719980600229734044n]);
  });

  test.each(LAYOUTS.flatMap((layout) => [1, 2000].map((length) => [length, layout])))(
    'K = %i, %s',
    (length, layout) => {
      const fields = { x: filled(device, seeded(1), 'f32', [4100, 3]) };
      const sampler = new WindowSampler(new DataSet(device, { lengths: [2050, 2050], fields }), {
        length,
        layout,
      });
      const batch = sampler.createBatch(length === 1 ? 1001 : 3, {
        window: ['x'],
        next: ['x'],
        newest: ['x'],
      });
      run(() => sampler.sample(batch));
      expectBatch(sampler, batch);
    },
  );

  test.each(Array.from({ length: 24 }, (_, seed) => seed))('any fields, sizes and views: case %i', (seed) => {
    const random = seeded(seed);
    const pick = (choices) => choices[random.below(choices.length)];
    const [length, nextOffset, size] = [1 + random.below(12), 1 + random.below(8), 1 + random.below(40)];
    const [lengths, layout] = [[random.below(30), 20 + random.below(30), random.below(30)], pick(LAYOUTS)];
    const rows = lengths[0] + lengths[1] + lengths[2];
    // Half are a few columns of something wider, so that addresses are aligned in every way.
    const tensorOf = (dtype, axes, width) => {
      const [left, right] = pick([
        [0, 0],
        [random.below(5), random.below(5)],
      ]);
      return filled(device, random, dtype, [...axes, left + width + right]).columns(left, left + width);
    };
    const fieldsOf = (count, height) =>
      Object.fromEntries(
        Array.from({ length: count }, (_, index) => [
          `f${index}`,
          tensorOf(pick(DTYPES), [height], pick([1, 2, 3, 4, 8, 17])),
        ]),
      );
    const data = new DataSet(device, {
      lengths,
      fields: fieldsOf(pick([1, 3, 20]), rows),
      tables: fieldsOf(2, 3),
    });
    const outputsOf = (fields, axes) =>
      Object.fromEntries(
        Object.entries(fields)
          .filter(() => random.uniform() < 0.7)
          .map(([name, field]) => [name, tensorOf(field.dtype, axes, field.shape[1])]),
      );
    const axes = layout === 'time-major' ? [length, size] : [size, length];
    const batch = {
      series: device.tensor('i32', [size]),
      anchors: device.tensor(pick(['i32', 'i64']), [size]),
      window: outputsOf(data.fields, axes),
      next: outputsOf(data.fields, axes),
      newest: outputsOf(data.fields, [size]),
      nextNewest: outputsOf(data.fields, [size]),
      tables: outputsOf(data.tables, [size]),
    };
    const sampler = new WindowSampler(data, { length, nextOffset, layout, seed });
    run(() => sampler.sample(batch), 2);
    expectBatch(sampler, batch);
    expect(sampler.state().counter.readSync()[1]).toBe(2n);

    for (const output of Object.values({ ...batch.window, ...batch.tables })) fill(output, 0);
    run(() => sampler.gather(batch));
    expectBatch(sampler, batch);
  });

  test('a view of columns takes a field and keeps its neighbours', () => {
    const grid = device.from(
      new Float32Array(12).map((_, index) => index),
      [3, 2, 2],
    );
    const fields = { grid, mark: device.from(new Float32Array([20, 21, 22])) };
    const reader = new WindowReader(new DataSet(device, { lengths: [3], fields }), { length: 2 });
    const wide = device.tensor('f32', [1, 2, 6]);
    fill(wide, -1);
    const anchors = device.from(new Int32Array([1]));
    run(() => reader.gather({ anchors, window: { grid: wide.columns(0, 4), mark: wide.columns(5, 6) } }));
    expectSame(wide.readSync(), [4, 5, 6, 7, -1, 21, 8, 9, 10, 11, -1, 22]);
  });

  test.each([1, 2, 7, 64])(
    'scaling applies to %i columns in every part, and follows its tensors',
    (width) => {
      const random = seeded(width);
      const values = random.floats(30 * width, -9, 9);
      values[5 * width] = Number.NaN;
      const fields = { x: device.from(values, [30, width]) };
      const [shift, scale] = [device.tensor('f32', [width]), device.tensor('f32', [width])];
      const data = new DataSet(device, { lengths: [30], fields });
      const reader = new WindowReader(data, {
        length: 20,
        nextOffset: 3,
        scaling: { x: { shift, scale, clip: 5 } },
      });
      const batch = reader.createBatch(1, { window: ['x'], next: ['x'], newest: ['x'] });
      const [shifts, scales] = [random.floats(width), random.floats(width, 0.5, 2)];
      shift.write(shifts);
      scale.write(scales);
      run(() => reader.gather(batch));
      const scaled = values.map((x, at) =>
        Math.max(-5, Math.min(5, Math.fround(x - shifts[at % width]) * scales[at % width])),
      );
      expectSame(batch.window.x.readSync(), scaled.subarray(0, 20 * width));
      expectSame(batch.next.x.readSync(), scaled.subarray(3 * width, 23 * width));
      expectSame(batch.newest.x.readSync(), scaled.subarray(19 * width, 20 * width));
      expectSame(fields.x.readSync(), values);
    },
  );

  test.each([
    ['f16', 8],
    ['f16', 3],
    ['f32', 6],
  ])(
    'scaling picks %s columns, %i in each variant, and windows take the variants in turn',
    (dtype, width) => {
      const random = seeded(width);
      const values = Float32Array.from({ length: 40 * 5 }, (_, at) => at / 4 - 20);
      const x = device.tensor(dtype, [40, 5]);
      cast(device.from(values, [40, 5]), x);
      const columns = Array.from({ length: 3 * width }, () => Math.floor(5 * random.uniform()));
      const [shifts, scales] = [random.floats(3 * width), random.floats(3 * width, -2, 2)];
      const scaling = { shift: device.from(shifts), scale: device.from(scales), columns, variants: 3 };
      const data = new DataSet(device, { lengths: [40], fields: { x } });
      const reader = new WindowReader(data, { length: 9, nextOffset: 2, scaling: { x: scaling } });
      const anchors = [0, 29, 7, 7, 13];
      const batch = reader.createBatch(anchors.length, { window: ['x'], next: ['x'] });
      batch.anchors.write(anchors);
      run(() => reader.gather(batch));
      const expected = (offset) =>
        anchors.flatMap((anchor, window) =>
          Array.from({ length: 9 * width }, (_, at) => {
            const [row, set] = [
              anchor + offset + Math.floor(at / width),
              (window % 3) * width + (at % width),
            ];
            return Math.fround(Math.fround(values[5 * row + columns[set]] - shifts[set]) * scales[set]);
          }),
        );
      expectSame(batch.window.x.readSync(), expected(0));
      expectSame(batch.next.x.readSync(), expected(2));
      const outside = { x: { ...scaling, columns: columns.with(1, 5) } };
      expect(() => new WindowReader(data, { length: 1, scaling: outside })).toThrow(/columns must be/);
    },
  );

  test('scaling reads every f16 as cast does', () => {
    const x = device.tensor('f16', [1, 2 ** 16]);
    x.write(Uint16Array.from({ length: x.size }, (_, bits) => bits));
    const [wide, shift, scale] = [0, 0, 1].map((value) => device.from(new Float32Array(x.size).fill(value)));
    cast(x.reshape([x.size]), wide);
    const data = new DataSet(device, { lengths: [1], fields: { x } });
    const reader = new WindowReader(data, { length: 1, nextOffset: 0, scaling: { x: { shift, scale } } });
    const batch = reader.createBatch(1, { newest: ['x'] });
    run(() => reader.gather(batch));
    expectSame(batch.newest.x.readSync(), wide.readSync());
  });

  test.each([
    [0, -1],
    [0, 7],
    [1, 2],
    [2, 0],
    [-1, 0],
    [1, 2 ** 31 - 1],
  ])('gathering series %i at row %i is a fault, which spares the other windows', (series, anchor) => {
    const reader = new WindowReader(numberedRows(device, [10, 5]), { length: 3 });
    const batch = reader.createBatch(3, { newest: ['row'], nextNewest: ['row'] });
    fill(batch.newest.row, -7);
    batch.series.write([0, series, 1]);
    batch.anchors.write([6, anchor, 1]);
    run(() => reader.gather(batch));
    expect(() => device.synchronizeSync()).toThrow(
      new DeviceFault('gather: an index is out of range (element 1)'),
    );
    expectSame(batch.newest.row.readSync(), [8, -7, 13]);
  });

  test('without a next window, gather reaches the last row of a series', () => {
    const reader = new WindowReader(numberedRows(device, [10]), { length: 3 });
    const batch = reader.createBatch(1, { window: ['row'] });
    batch.anchors.write([7]);
    run(() => reader.gather(batch));
    expectSame(batch.window.row.readSync(), [7, 8, 9]);
  });
});
