import { bytesPerElement, CaptureError, cast, DTYPES, sizeOf } from '@warpline/cuda-core';
import { ReplayBuffer } from '@warpline/replay-buffer';
import { describeDevices, describeRuns, expectDistribution, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { helpersFor, range } from './helpers.ts';

describeRuns('add', (device, run) => {
  const { integers, add, gather, sample, filled } = helpersFor(device, run);
  const idsIn = (buffer, slots) => [...gather(buffer, slots).fields.id.readSync()];

  test('more rows than fit leave the newest, and the cursor after them', async () => {
    const buffer = filled(10, { capacity: 4 });
    expect(idsIn(buffer, range(4))).toEqual([8, 9, 6, 7]);
    add(buffer, [10]);
    expect(idsIn(buffer, range(4))).toEqual([8, 9, 10, 7]);
    expect(await buffer.size()).toBe(4);
  });

  test('each launch adds at the cursor', () => {
    const buffer = filled(0, { capacity: 7, prioritized: true });
    const id = integers([1, 2, 3]);
    run(() => buffer.add({ id }), 3);
    expect(idsIn(buffer, range(7))).toEqual([2, 3, 3, 1, 2, 3, 1]);
    expect(buffer.tree.totalSync()).toBe(7);
  });

  test.each([256, 700, 9000])('a mask keeps its rows of %i, in order', (count) => {
    const buffer = filled(0, { capacity: 70_000, prioritized: true });
    const flags = Uint8Array.from(seeded(count).integers(count, 3));
    const [id, keep] = [integers(range(count)), device.from(flags)];
    run(() => buffer.add({ id }, { keep }));
    const kept = range(count).filter((row) => flags[row]);
    expect(buffer.sizeSync()).toBe(kept.length);
    expectSame(
      buffer
        .state()
        ['fields.id'].rows(0, kept.length + 1)
        .readSync(),
      [...kept, 0],
    );
    expect(buffer.tree.totalSync()).toBe(kept.length);
  });

  test('every dtype and shape comes back bit for bit', () => {
    const random = seeded(1);
    const shapes = [[], [3], [2, 8]];
    const entries = DTYPES.flatMap((dtype) => shapes.map((shape) => [`${dtype} ${shape}`, { dtype, shape }]));
    entries.push(
      ['image', { dtype: 'u8', shape: [4, 84, 84] }],
      ['odd image', { dtype: 'u8', shape: [31, 33, 3] }],
    );
    const buffer = new ReplayBuffer(device, { capacity: 6, fields: Object.fromEntries(entries) });
    const rows = Object.fromEntries(
      entries.map(([name, { dtype, shape }]) => {
        const bytes = Uint8Array.from(random.integers(5 * sizeOf(shape) * bytesPerElement(dtype), 256));
        return [
          name,
          device
            .from(bytes)
            .reinterpret(dtype)
            .reshape([5, ...shape]),
        ];
      }),
    );
    run(() => buffer.add(rows));
    const batch = gather(buffer, [2, 3, 4]);
    for (const [name, tensor] of Object.entries(rows)) {
      expect(batch.fields[name].shape).toEqual(tensor.rows(2).shape);
      expectSame(
        batch.fields[name].reinterpret('u8').readSync(),
        tensor.rows(2).reinterpret('u8').readSync(),
      );
    }
  });

  test.each([
    ['bf16', 8],
    ['bf16', 5],
    ['f16', 8],
    ['f16', 5],
  ])('%s storage of %i values rounds as cast does', (store, width) => {
    const values = seeded(width).floats(3 * width, -100, 100);
    values.set([NaN, 1.00390625, 65_519, -1e-7, -Infinity]);
    const buffer = new ReplayBuffer(device, {
      capacity: 3,
      fields: { obs: { dtype: 'f32', shape: [width], store } },
    });
    const [obs, narrow] = [device.from(values, [3, width]), device.tensor(store, [3, width])];
    run(() => buffer.add({ obs }));
    cast(obs, narrow);
    cast(narrow, obs);
    expectSame(gather(buffer, [0, 1, 2]).fields.obs.readSync(), obs.readSync());
    expect(buffer.state()['fields.obs'].dtype).toBe(store);
  });

  test.each([
    ['f16', 4, 65_520, 65_504],
    ['f16', 1, -1e9, -65_504],
    ['bf16', 4, 3.4e38, 2 ** 128 - 2 ** 120],
  ])(
    'a value too large for %s storage is clamped, and a fault names its row',
    (store, width, value, limit) => {
      const buffer = new ReplayBuffer(device, {
        capacity: 300,
        fields: { obs: { dtype: 'f32', shape: [width], store } },
      });
      const values = new Float32Array(300 * width)
        .fill(value, 277 * width, 277 * width + 1)
        .fill(value, 290 * width);
      const obs = device.from(values, [300, width]);
      run(() => buffer.add({ obs }));
      expect(() => device.synchronizeSync()).toThrow(/ReplayBuffer.add: a value is too large.*row 277/);
      expect(gather(buffer, [277]).fields.obs.readSync()[0]).toBe(limit);
      const keep = device.from(new Uint8Array(300).fill(1, 0, 277));
      run(() => buffer.add({ obs }, { keep }));
      expect(() => device.synchronizeSync()).not.toThrow();
    },
  );

  test.each([
    [false, [1, 0, 0, 1, 1, 1, 0, 1]],
    [true, [1, 0, 0, 1, 1, 1, 0, 1]],
    [false, range(40).map((row) => Number(row === 3 || row === 38))],
  ])('the kept rows of several environments are drawn evenly (prioritized: %s)', (prioritized, flags) => {
    const fields = { id: { dtype: 'i32' } };
    const buffer = new ReplayBuffer(device, {
      capacity: flags.length,
      envs: 2,
      seed: 1,
      fields,
      prioritized,
    });
    buffer.add({ id: range(flags.length) }, { keep: flags });
    const kept = range(flags.length).filter((row) => flags[row]);
    const ids = sample(buffer, 600).fields.id.readSync();
    expect(new Set(ids)).toEqual(new Set(kept));
    expectDistribution(
      kept.map((row) => ids.filter((id) => id === row).length),
      kept.map(() => 1),
    );
    expect(buffer.sizeSync()).toBe(kept.length);
    gather(buffer, [1]);
    expect(() => device.synchronizeSync()).toThrow(/ReplayBuffer.gather/);
    buffer.add({ id: range(flags.length) }, { keep: flags.map(() => 0) });
    sample(buffer, 1);
    expect(() => device.synchronizeSync()).toThrow(/nothing to draw/);
  });

  test.each([0, 1])('rows come from and go to views of columns, from column %i', async (from) => {
    const fields = { obs: { dtype: 'f32', shape: [2, 2] }, reward: { dtype: 'f32' } };
    const buffer = new ReplayBuffer(device, { capacity: 2, fields });
    const views = (wide) => ({ obs: wide.columns(from, from + 4), reward: wide.columns(7) });
    const [source, target] = [
      device.from(Float32Array.from(range(16, 1)), [2, 8]),
      device.tensor('f32', [2, 8]),
    ];
    const [batch, slots] = [buffer.createBatch(2, { into: views(target) }), integers([1, 0])];
    run(() => {
      buffer.add(views(source));
      buffer.gather(batch, slots);
    });
    const padded = (first) => [
      ...Array(from).fill(0),
      ...range(4, first + from),
      ...Array(3 - from).fill(0),
      first + 7,
    ];
    expectSame(target.readSync(), [...padded(9), ...padded(1)]);
    expectSame((await batch.read()).fields.obs, [...range(4, 9 + from), ...range(4, 1 + from)]);
  });
});

describeDevices('add from the host', (device) => {
  const fields = { obs: { dtype: 'f32', shape: [2] }, time: { dtype: 'u64' }, done: { dtype: 'u8' } };

  test('takes typed arrays, arrays, numbers and tensors, and copies them at the call', () => {
    const buffer = new ReplayBuffer(device, { capacity: 8, fields });
    const obs = Float32Array.of(1, 2);
    buffer.add({ obs, time: 1719980600229734044n, done: true });
    buffer.add({ obs: obs.fill(3), time: 5, done: 0 });
    buffer.add(
      { obs: [Float64Array.of(4, 5), [6, 7]], time: [6, 7], done: device.from(Uint8Array.of(0, 1)) },
      { keep: [false, true] },
    );
    const batch = buffer.createBatch(3);
    buffer.gather(batch, [0, 1, 2]);
    expect(batch.readSync().fields).toEqual({
      obs: Float32Array.of(1, 2, 3, 3, 6, 7),
      time: BigUint64Array.of(1719980600229734044n, 5n, 7n),
      done: Uint8Array.of(1, 0, 1),
    });
  });

  test.each([
    ['f16', 65_520],
    ['bf16', 3.4e38],
    ['f32', -1e39],
  ])('refuses a number that %s would make infinite', (dtype, value) => {
    const buffer = new ReplayBuffer(device, { capacity: 2, fields: { value: { dtype } } });
    expect(() => buffer.add({ value })).toThrow(`too large for ${dtype}`);
    buffer.add({ value: Infinity });
    expect(buffer.sizeSync()).toBe(1);
  });

  test('is refused inside a capture', () => {
    const buffer = new ReplayBuffer(device, { capacity: 8, fields });
    expect(() => device.capture(() => buffer.add({ obs: [1, 2], time: 1, done: 0 }))).toThrow(CaptureError);
  });

  test('holds on to no large upload, and a buffer takes a byte of flags and 5.2 of priorities per slot', () => {
    device.synchronizeSync();
    const before = device.liveBytes;
    const capacity = 300_000;
    const buffer = new ReplayBuffer(device, {
      capacity,
      fields: { id: { dtype: 'i32' } },
      prioritized: true,
    });
    buffer.add({ id: new Int32Array(capacity) });
    device.synchronizeSync();
    expect(device.liveBytes - before).toBeLessThanOrEqual(capacity * (4 + 1 + 5.2));
    buffer.dispose();
    device.synchronizeSync();
    expect(device.liveBytes).toBeLessThanOrEqual(before);
  });
});
