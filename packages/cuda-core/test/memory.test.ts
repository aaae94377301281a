import { fill, OutOfMemoryError } from '@warpline/cuda-core';
import { describeDevices } from '@warpline/testing';
import { expect, test } from 'vitest';
import { runAlone } from './subprocess.ts';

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
      const count = runAlone(device, (core) => {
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

  test('the host holds no more after many rounds of every kind of call', () => {
    const grownBytes = runAlone(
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
