import { describeDevices, FAULTY_ADDON, isEmulated } from '@warpline/testing';
import { expect, test } from 'vitest';
import { runInSubprocess } from './subprocess.ts';

describeDevices('failures', (device) => {
  const isGpu = device.kind === 'cuda';

  // On a real card this starves every other process, so it runs only when asked for.
  test.runIf(isGpu && (isEmulated || process.env.WARPLINE_TEST_FULL_CARD))(
    'a full card takes more once something is disposed of, even behind queued work',
    () => {
      const outcomes = runInSubprocess(
        device,
        async (core, device) => {
          const attempt = async (work: () => unknown) =>
            (async () => work())().then(
              () => 'works',
              (error) => error.name,
            );
          const [large, small] = [device.tensor('u8', [100 << 20]), device.tensor('u8', [16])];
          const busy = device.capture(() => core.fill(small, 0));
          const ballast = [];
          for (let bytes = 2 ** 36; bytes >= 2 ** 20; ) {
            if ((await attempt(() => ballast.push(device.tensor('u8', [bytes])))) !== 'works') bytes /= 2;
          }
          const fork = () =>
            device.fork(
              () => core.fill(small.rows(0, 8), 1),
              () => core.fill(small.rows(8), 2),
            );
          const before = device.liveBytes;
          const whenFull = [
            await attempt(() => core.snapshotState({ state: () => ({ a: small, b: large }) })),
            await attempt(() => device.capture(fork)),
            await attempt(() => [fork(), device.synchronizeSync()]),
            device.liveBytes - before,
          ];
          busy.launch(1000);
          large.dispose();
          return [
            ...whenFull,
            await attempt(() => ballast.push(device.tensor('u8', [60 << 20]))),
            await attempt(fork),
            (await small.read())[8],
          ];
        },
        { env: { WARPLINE_EMULATOR_MEMORY_MB: '256' } },
      );
      expect(outcomes).toEqual([...Array(3).fill('OutOfMemoryError'), 0, 'works', 'works', 2]);
    },
  );

  test.runIf(isGpu)('after a kernel kills the context, every wait and later call fails', () => {
    const outcomes = runInSubprocess(
      device,
      async (core, device, faultyAddon) => {
        const faulty = core.loadAddon(faultyAddon).operation('faulty');
        const [tensor, soundRuns] = [device.tensor('f32', [4]), device.from(Int32Array.of(50_000))];
        const graph = device.capture(() => faulty({ flaw: 'trap', soundRuns }));
        graph.launch(2 ** 50);
        const pending = [
          tensor.read(),
          device.record().wait(),
          device.synchronize(),
          core.hashState({ state: () => ({ tensor }) }),
        ];
        const settled = await Promise.allSettled(pending);
        const later = [
          // First, because it empties the queue. A call that is queued fails only at the next wait.
          () => tensor.readSync(),
          () => core.fill(tensor, 2),
          () => tensor.write([1, 2, 3, 4]),
          () => graph.launch(),
          () => device.tensor('f32', [1]),
          () => device.capture(() => core.fill(tensor, 1)),
          () => core.openDevice('cuda'),
        ];
        settled.push(...(await Promise.allSettled(later.map(async (call) => call()))));
        device.dispose();
        return settled.map((outcome) => (outcome.status === 'rejected' ? String(outcome.reason) : 'works'));
      },
      // The emulator aborts at a trap, so it stages an illegal access before that.
      { input: FAULTY_ADDON, env: { WARPLINE_EMULATOR_CRASH_AT: '5000' } },
    );
    const cause = isEmulated ? 'cudaErrorIllegalAddress' : 'cudaErrorLaunchFailure';
    expect(outcomes).toEqual(Array(11).fill(expect.stringMatching(`^DeviceError: .*${cause}`)));
  });
});
