import { setImmediate } from 'node:timers/promises';
import { copy, DisposedError, fill, openDevice, Random, sum } from '@warpline/cuda-core';
import { describeDevices } from '@warpline/testing';
import { expect, test } from 'vitest';

// Finalizers run in a later turn of the event loop.
async function collectGarbage() {
  for (let round = 0; round < 3; round++) {
    gc();
    await setImmediate();
  }
}

describeDevices('lifetimes', ({ id }) => {
  const open = () => openDevice(id as 'cpu');

  test('forgotten tensors, views and graphs are freed', async () => {
    using device = open();
    (() => {
      const view = device.tensor('f32', [100, 10]).columns(2, 4);
      device.capture(() => fill(view, 1)).launch(3);
      device.record();
    })();
    expect(device.liveBytes).toBe(4000);
    await device.synchronize();
    await collectGarbage();
    expect(device.liveBytes).toBe(0);
  });

  test('a view keeps the memory of a forgotten tensor', async () => {
    const view = (() =>
      open()
        .from(Float32Array.of(1, 2, 3, 4))
        .rows(1)
        .rows(1))();
    await collectGarbage();
    expect([...view.readSync()]).toEqual([3, 4]);
    view.device.dispose();
  });

  test('a graph keeps tensors that were collected or disposed of during its capture and its launches', async () => {
    using device = open();
    const total = device.tensor('f32', []);
    const sources = [device.tensor('f32', [1000]), device.tensor('f32', [1000])];
    const graph = device.capture(() => {
      fill(sources[0], 2);
      copy(sources[0], sources[1]);
      sum(sources[1], total);
      sources[0].dispose();
      sources.length = 0;
      gc();
    });
    await collectGarbage();
    graph.launch(200);
    graph.dispose();
    await collectGarbage();
    expect([...(await total.read())]).toEqual([2000]);
    await device.synchronize();
    expect(device.liveBytes).toBe(4);
  });

  test('a pending read keeps its forgotten device open', async () => {
    const reading = (() => {
      const device = open();
      const tensor = device.tensor('i32', [1]);
      const graph = device.capture(() => fill(tensor, 7));
      graph.launch(id === 'cpu' ? 5_000_000 : 100_000);
      return Promise.all([tensor.read(), device.synchronize()]);
    })();
    const [[values]] = await Promise.all([reading, collectGarbage()]);
    expect([...values]).toEqual([7]);
  });

  test('disposing of a device ends its launches, and rejects what waits for them', async () => {
    const device = open();
    const [random, drawn] = [new Random(device), device.tensor('f32', [4])];
    const graph = device.capture(() => random.uniform(drawn));
    graph.launch(2 ** 50);
    const waits = [drawn.read(), device.synchronize()];
    device.dispose();
    for (const wait of waits) await expect(wait).rejects.toThrow(DisposedError);
    expect(() => graph.launch()).toThrow(DisposedError);
    expect(() => random.uniform(drawn)).toThrow(DisposedError);
    expect(device.liveBytes).toBe(0);
  });

  test('a device can be disposed of inside a branch of its own capture', () => {
    const device = open();
    const tensor = device.tensor('f32', [4]);
    const record = () =>
      device.fork(
        () => fill(tensor, 1),
        () => device.fork(() => device.dispose()),
      );
    expect(() => device.capture(record)).toThrow(DisposedError);
    expect(device.liveBytes).toBe(0);
  });

  test('a pinned array is empty after a dispose, and usable while it alone is kept', async () => {
    const device = open();
    const pinned = device.pinned('f32', [4]);
    const part = pinned.array.subarray(1);
    device.dispose();
    expect([pinned.array.length, part.length]).toEqual([0, 0]);

    const kept = (() => open().pinned('f32', [1 << 20]).array)();
    await collectGarbage();
    expect(kept.fill(3).at(-1)).toBe(3);
  });

  test('a write from a pinned array takes its values at the call', async () => {
    using device = open();
    const [busy, target, pinned] = [
      device.tensor('u8', [1 << 22]),
      device.tensor('f32', [4]),
      device.pinned('f32', [4]),
    ];
    pinned.array.fill(1);
    for (let call = 0; call < 20; call++) fill(busy, 1);
    target.write(pinned.array);
    pinned.array.fill(2);
    expect([...(await target.read())]).toEqual([1, 1, 1, 1]);
  });

  test('a read into an array that is transferred meanwhile rejects', async () => {
    using device = open();
    const into = new Float32Array(1000);
    const reading = device.tensor('f32', [1000]).read(into);
    structuredClone(into, { transfer: [into.buffer] });
    await expect(reading).rejects.toThrow('no longer has');
  });
});
