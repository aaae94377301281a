import { ArgumentError, copy, DisposedError, fill, openDevice } from '@warpline/cuda-core';
import { describeDevices, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';

const counting = (count) => Float32Array.from({ length: count }, (_, index) => index);

describeDevices('Tensor', (device) => {
  test('starts as zeros, even in memory that was used', async () => {
    for (let round = 0; round < 3; round++) {
      using tensor = device.tensor('i32', [1000]);
      expectSame(await tensor.read(), new Int32Array(1000));
      fill(tensor, -1);
    }
  });

  test.each([0, 1, 20_000, 600_001])('%i elements are copied at the call, and come back', async (count) => {
    const values = seeded(count).floats(count);
    const given = values.slice();
    const tensor = device.tensor('f32', [count]);
    const before = tensor.read();
    tensor.write(given);
    given.fill(9);
    expectSame(tensor.readSync(), values);
    expect(await tensor.read(given)).toBe(given);
    expectSame(given, values);
    expectSame(await before, new Float32Array(count));
  });

  test('views share memory', async () => {
    const tensor = device.from(counting(24), [2, 3, 4]);
    const view = tensor.columns(1, 3).rows(1);
    expect(view.shape).toEqual([1, 3, 2]);
    expectSame(await view.read(), [13, 14, 17, 18, 21, 22]);
    view.reshape([3, 2]).rows(1, 3).write([-1, -2, -3, -4]);
    expectSame(await tensor.reshape([24]).rows(16).read(), [16, -1, -2, 19, 20, -3, -4, 23]);
    expect(() => view.reshape([6])).toThrow(/ends in 2/);
    expect(() => tensor.rows(1, 3)).toThrow(
      'rows: to must be a whole number at least 1 and at most 2, but is 3',
    );
  });

  test('select drops an axis wherever one stride can describe the rest', () => {
    const tensor = device.from(counting(24), [2, 2, 3, 2]);
    const seen = (view) => [view.shape, [...view.readSync()]];
    expect(seen(tensor.select(0, 1).select(0, 1))).toEqual([
      [3, 2],
      [18, 19, 20, 21, 22, 23],
    ]);
    expect(seen(tensor.columns(1).select(-2, 2))).toEqual([
      [2, 2, 1],
      [5, 11, 17, 23],
    ]);
    expect(seen(tensor.select(2, 0).select(2, 1))).toEqual([
      [2, 2, 1],
      [1, 7, 13, 19],
    ]);
    expect(seen(tensor.reshape([24]).select(0, 5))).toEqual([[], [5]]);
    expect(() => tensor.select(1, 0)).toThrow('the first or one of the last two');
    expect(() => tensor.select(2, 3)).toThrow('select: index');
  });

  test('reinterpret gives the same bytes, on whole elements only', () => {
    const bytes = device.from(new Uint8Array([0, 0, 128, 63, 1, 0, 0, 0]));
    expectSame(bytes.rows(0, 4).reinterpret('f32').readSync(), [1]);
    expect(bytes.reinterpret('u64').readSync()[0]).toBe(0x13f800000n);
    expect(() => bytes.rows(1, 5).reinterpret('f32')).toThrow(ArgumentError);
  });

  test('write rounds numbers to floats, and refuses what an integer cannot hold', () => {
    const half = device.tensor('f16', [2]);
    half.write([1, -2]);
    expectSame(half.readSync(), [0x3c00, 0xc000]);
    const whole = device.from(new Int32Array([7]));
    for (const wrong of [[0.5], [2 ** 31], [NaN], ['1'], [1, 2], new Float32Array(1), Array(1)]) {
      expect(() => whole.write(wrong)).toThrow(ArgumentError);
    }
    expectSame(whole.readSync(), [7]);
  });

  test('errors name the argument, what was expected and what came', () => {
    using other = openDevice('cpu');
    const source = device.tensor('f32', [2]);
    expect(() => copy(source, device.tensor('i32', [2]))).toThrow(
      'copy: target must be f32, but is a tensor i32[2]',
    );
    expect(() => copy(source, device.tensor('f32', [3]))).toThrow(
      /target must be of shape \[2\], but .*\[3\]/,
    );
    expect(() => copy(source, other.tensor('f32', [2]))).toThrow(/target must be on the same device/);
  });

  test('disposing of a tensor ends its views; disposing of a view ends only that', () => {
    const tensor = device.from(counting(4));
    const [first, second] = [tensor.rows(0, 2), tensor.rows(2)];
    first.dispose();
    expect(() => first.readSync()).toThrow(DisposedError);
    expectSame(second.readSync(), [2, 3]);
    tensor.dispose();
    expect(() => fill(second, 1)).toThrow('fill: target has been disposed');
  });

  test('the revision rises with every way of writing, and not with reads', () => {
    const [tensor, other] = [device.tensor('f32', [2]), device.tensor('f32', [2])];
    const graph = device.capture(() => fill(tensor.rows(1), 1));
    const raises = (work) => {
      const before = tensor.revision;
      work();
      return tensor.revision > before;
    };
    const writes = [
      () => tensor.write([1, 2]),
      () => fill(tensor, 1),
      () => graph.launch(),
      () => device.fork(() => fill(tensor, 1)),
    ];
    expect(writes.map(raises)).toEqual([true, true, true, true]);
    expect([() => tensor.readSync(), () => copy(tensor, other)].map(raises)).toEqual([false, false]);
  });

  test('pinned memory is shared with the device, and detached when disposed', async () => {
    const [scalar, ring, target] = [
      device.pinned('f32', []),
      device.pinned('f32', [3]),
      device.tensor('f32', [3]),
    ];
    const graph = device.capture(() => {
      fill(target, scalar);
      copy(target, ring);
    });
    for (const value of [4, 5]) {
      scalar.array[0] = value;
      graph.launch();
      await device.record().wait();
      expectSame(ring.array, [value, value, value]);
    }
    ring.dispose();
    expect(ring.array.length).toBe(0);
    graph.launch();
    expectSame(await target.read(), [5, 5, 5]);
  });
});
