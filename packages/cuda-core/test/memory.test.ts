import { fill, OutOfMemoryError } from '@warpline/cuda-core';
import { describeDevices } from '@warpline/testing';
import { expect, test } from 'vitest';
import { runInSubprocess } from './subprocess.ts';

describeDevices('memory', (device) => {
  test('running out names the sizes, and leaves the device usable', () => {
    const before = device.liveBytes;
    expect(() => device.tensor('f64', [2 ** 40])).toThrow(OutOfMemoryError);
    expect(() => device.tensor('u8', [2 ** 40])).toThrow(
      /1099511627776 bytes .* needed, \d+ bytes .* free of \d+/,
    );
    expect(device.liveBytes).toBe(before);
    using tensor = device.tensor('i32', [2]);
    fill(tensor, 4);
    expect([...tensor.readSync()]).toEqual([4, 4]);
  });

  test.runIf(device.kind === 'cpu')(
    "a container's limit holds, even for memory that queued work has yet to clear",
    () => {
      const count = runInSubprocess(device, (core) => {
        const limit = process.memoryUsage.rss() + 200e6;
        process.constrainedMemory = () => limit;
        const device = core.openDevice('cpu');
        const busy = device.tensor('u8', [1]);
        device.capture(() => core.fill(busy, 1)).launch(1_000_000);
        const kept = [];
        try {
          while (kept.length < 30) kept.push(device.tensor('u8', [20e6]));
        } catch (error) {
          if (!(error instanceof core.OutOfMemoryError)) throw error;
        }
        return kept.length;
      });
      expect(count).toBeGreaterThan(5);
      expect(count).toBeLessThanOrEqual(10);
    },
  );

  // AddressSanitizer reserves more address space than either limit allows.
  test.runIf(device.kind === 'cpu' && process.env.WARPLINE_VARIANT !== 'sanitized').each(['-d', '-v'])(
    'free memory is what is left under ulimit %s',
    (flag) => {
      const [before, after] = runInSubprocess(
        device,
        (_, device) => [device.memory(), device.tensor('u8', [50e6]) && device.memory()],
        { limits: `ulimit ${flag} 2000000` },
      );
      expect(before.total).toBe(2_048_000_000);
      expect(before.free).toBeLessThan(before.total);
      expect(before.free - after.free).toBeGreaterThanOrEqual(50e6);
    },
  );

  test('a synchronous loop that disposes of what it makes does not grow', () => {
    const growth = runInSubprocess(
      device,
      (core, device) => {
        const kept = device.tensor('f32', [8]);
        const rounds = device.kind === 'cpu' ? 60_000 : 3000;
        const loops: Record<string, [number, () => unknown]> = {
          tensors: [rounds, () => device.tensor('f32', [8]).dispose()],
          views: [60_000, () => kept.rows(1).rows(1).reinterpret('u32')],
          reads: [rounds, () => kept.readSync()],
          graphs: [rounds, () => device.capture(() => core.fill(kept, 1)).dispose()],
          events: [rounds, () => device.record().dispose()],
          pinned: [100, () => device.pinned('u8', [2 ** 18]).dispose()],
        };
        // V8's own heap grows and shrinks as it likes, so count what is live in it and what is outside it.
        function bytesAfter(count: number, work: () => unknown) {
          for (let round = 0; round < count; round++) {
            work();
            if (round % 5000 === 0) gc();
          }
          gc();
          const { rss, heapTotal, heapUsed } = process.memoryUsage();
          return rss - heapTotal + heapUsed;
        }
        return Object.entries(loops).map(([name, [count, work]]) => {
          // Memory settles only after a few thousand calls.
          const warm = bytesAfter(Math.max(count / 4, Math.min(count, 3000)), work);
          return [name, bytesAfter(count, work) - warm];
        });
      },
      {
        env: {
          ASAN_OPTIONS: `${process.env.ASAN_OPTIONS}:quarantine_size_mb=1`,
          NODE_OPTIONS: '--max-semi-space-size=1',
        },
      },
    );
    // One native handle kept per round would add 12 MB.
    expect(growth.filter(([, bytes]) => bytes > 6e6)).toEqual([]);
  });

  test('the host holds no more after many rounds of every kind of call', () => {
    const grownBytes = runInSubprocess(
      device,
      async (core, device) => {
        async function churn() {
          for (let round = 0; round < 125; round++) {
            const [tensor, pinned] = [device.tensor('f32', [65_536]), device.pinned('f32', [65_536])];
            const graph = device.capture(() => core.copy(tensor.rows(0, 64), pinned.rows(0, 64)));
            graph.launch(2);
            tensor.write(await tensor.read());
            for (const resource of [tensor, pinned, graph, device.record()]) resource.dispose();
            if (round % 10 === 0) gc();
          }
          return process.memoryUsage.rss();
        }
        const warm = await churn();
        await churn();
        return (await churn()) - warm;
      },
      { env: { ASAN_OPTIONS: `${process.env.ASAN_OPTIONS}:quarantine_size_mb=1` } },
    );
    // Keeping any one buffer of a round would add 64 MB.
    expect(grownBytes).toBeLessThan(32e6);
  });
});
