import { CaptureError, copy, fill, openDevice, Random, sum } from '@warpline/cuda-core';
import { describeDevices, describeRuns, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';

describeDevices('Graph', (device) => {
  // Each run adds 1 to the count.
  function counter() {
    const [pair, count] = [device.from(new Int32Array([0, 1])), device.tensor('i32', [1])];
    const step = () => {
      sum(pair, count);
      copy(count, pair.rows(0, 1));
    };
    return { pair, count, step };
  }

  test('capturing runs nothing, and launches stay in order with other calls', async () => {
    const { pair, count, step } = counter();
    const graph = device.capture(step);
    expect(graph.operations).toEqual(['sum', 'copy']);
    const reads = [count.read()];
    graph.launch(300);
    reads.push(count.read());
    pair.write([1000, 2]);
    graph.launch();
    step();
    graph.launch(0);
    reads.push(count.read());
    expect((await Promise.all(reads)).map(([value]) => value)).toEqual([0, 300, 1004]);
  });

  test('a long launch leaves the event loop free, and stops between runs when cancelled', async () => {
    const { count, step } = counter();
    const graph = device.capture(step);
    graph.launch(2 ** 50);
    while (graph.launches < 10) await new Promise((resolve) => setTimeout(resolve, 1));
    graph.cancel();
    const [done] = await count.read();
    expect(done).toBe(graph.launches);
    graph.launch(2);
    expect(count.readSync()[0]).toBe(done + 2);
  });

  test.each([
    ['readSync()', (tensor) => tensor.readSync()],
    ['read()', (tensor) => tensor.read()],
    ['write()', (tensor) => tensor.write([1])],
    ['synchronize()', () => device.synchronize()],
    ['synchronizeSync()', () => device.synchronizeSync()],
    ['Allocation', () => device.tensor('f32', [1])],
    ['capture()', () => device.capture(() => {})],
    ['record()', () => device.record()],
  ])('%s inside a capture throws, and the next capture works', (name, call) => {
    const { count, step } = counter();
    const ruined = () =>
      device.capture(() => {
        step();
        device.fork(() => call(count));
      });
    expect(ruined).toThrow(CaptureError);
    expect(ruined).toThrow(name);
    device.capture(step).launch();
    expect(count.readSync()[0]).toBe(1);
  });

  test("another device's work inside a capture is refused, not silently left out", () => {
    using other = openDevice('cpu');
    const tensor = other.tensor('f32', [1]);
    expect(() => device.capture(() => fill(tensor, 1))).toThrow(/fill: its tensors are on another device/);
    expect(tensor.readSync()[0]).toBe(0);
    fill(tensor, 2);
    expect(tensor.readSync()[0]).toBe(2);
  });

  test('an async callback is refused', () => {
    expect(() => device.capture(async () => {})).toThrow(/must not be async/);
    expect(() => device.fork(() => Promise.resolve())).toThrow(/must not be async/);
  });

  test('a graph keeps the memory of a disposed tensor', async () => {
    using own = openDevice(device.id);
    const [source, target] = [own.from(new Float32Array(1000).fill(3)), own.tensor('f32', [1000])];
    const graph = own.capture(() => copy(source, target));
    source.dispose();
    await own.synchronize();
    fill(own.tensor('f32', [1000]), 9);
    graph.launch();
    expectSame(target.readSync(), new Float32Array(1000).fill(3));
    expect(own.liveBytes).toBe(12_000);
    graph.dispose();
    expect(own.liveBytes).toBe(8000);
  });

  test.each([true, false])(
    'a graph embedded with forks: %s equals its calls, and is checked for races',
    (forks) => {
      const [first, second, third] = [counter(), counter(), counter()];
      const inner = device.capture(() => device.fork(first.step, second.step));
      const embed = () => inner.embed({ forks });
      expect(embed).toThrow(/only be called inside capture/);
      expect(() => device.fork(second.step, embed)).toThrow(/sum in branch 2 .* branch 1/);
      const outer = device.capture(() => {
        device.fork(embed, third.step);
        embed();
      });
      inner.dispose();
      const { revision } = first.count;
      outer.launch(3);
      expect([first, second, third].map(({ count }) => count.readSync()[0])).toEqual([6, 6, 3]);
      expect(first.count.revision).not.toBe(revision);
    },
  );

  test('an empty graph launches', async () => {
    const graph = device.capture(() => device.fork(() => {}));
    graph.launch(3);
    await device.synchronize();
    expect(graph.launches).toBe(3);
  });

  test('an event is reached without waiting for later work', async () => {
    const graph = device.capture(counter().step);
    const start = device.record();
    graph.launch(50);
    const end = device.record();
    graph.launch(2 ** 50);
    await end.wait();
    graph.cancel();
    expect(graph.launches).toBeGreaterThanOrEqual(50);
    expect(end.microsecondsSince(start)).toBeGreaterThan(0);
  });
});

describeRuns(
  'fork',
  (device, run) => {
    test('nested branches follow earlier work, have their own scratch memory, and join', async () => {
      const [given, source] = [device.tensor('i32', [4, 20_000]), device.tensor('i32', [4, 20_000])];
      const [parts, total] = [device.tensor('i32', [4]), device.tensor('i32', [])];
      const part = (row) => () => sum(source.rows(row, row + 1), parts.rows(row, row + 1));
      // New values each time, so that a partial sum left in scratch memory cannot pass for a fresh one.
      for (const times of [1, 2, 3]) {
        const values = seeded(times).integers(given.size, 100);
        given.write(values);
        run(() => {
          fill(source, 0);
          fill(parts, 0);
          copy(given, source);
          device.fork(
            () => device.fork(part(0), part(1)),
            part(2),
            () => device.fork(() => {}, part(3)),
          );
          sum(parts, total);
        }, times);
        expect((await total.read())[0]).toBe(values.reduce((a, b) => a + b));
      }
    });

    test('counters in branches advance once a run', async () => {
      const generators = [new Random(device, 1), new Random(device, 2)];
      const targets = generators.map(() => device.tensor('f32', [9000]));
      run(() => device.fork(...generators.map((random, index) => () => random.uniform(targets[index]))), 7);
      for (const random of generators) expect((await random.counter.read())[1]).toBe(7n);
    });
  },
  { reverseForks: true, portable: true },
);
