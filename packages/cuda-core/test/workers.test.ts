import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { Random } from '@warpline/cuda-core';
import { describeDevices, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { type Program, sourceOf } from './subprocess.ts';

describeDevices('worker threads', (device) => {
  const start = (program: Program, input?: string) =>
    new Worker(new URL(`data:text/javascript,${encodeURIComponent(sourceOf(program, device.id, input))}`), {
      stdout: true,
      execArgv: [],
    });

  test('capture, launch and free side by side, and draw what the main thread draws', async () => {
    const draw: Program = async (core, device) => {
      const [random, drawn] = [new core.Random(device, 3), device.tensor('u32', [4])];
      for (let round = 0; round < 30; round++) {
        const spare = device.tensor('f32', [100]);
        device
          .capture(() =>
            device.fork(
              () => random.bits(drawn),
              () => core.fill(spare, 1),
            ),
          )
          .launch(10);
        spare.dispose();
      }
      return [...(await drawn.read())];
    };
    const outputs = [start(draw), start(draw), start(draw)].map((worker) => once(worker.stdout, 'data'));
    const [random, drawn] = [new Random(device, 3), device.tensor('u32', [4])];
    device.capture(() => random.bits(drawn)).launch(300);
    const expected = [...(await drawn.read())];
    for (const [output] of await Promise.all(outputs)) expect(JSON.parse(output)).toEqual(expected);
  });

  test.each(['launching', 'reading', 'capturing', 'calling', 'failing', 'in readSync', 'in synchronizeSync'])(
    'can be terminated while %s',
    async (input) => {
      const busy: Program = async (core, device, activity) => {
        const tensor = device.pinned('f32', [64]);
        const graph = device.capture(() => core.fill(tensor, 1));
        const record = () => {
          for (let call = 0; call < 100; call++) device.fork(() => core.fill(tensor, 2));
        };
        const activities: Record<string, () => unknown> = {
          launching: () => [graph.launch(2 ** 50), device.synchronize()][1],
          reading: () => Promise.all(Array.from({ length: 100 }, () => tensor.read())),
          'in readSync': () => [graph.launch(2 ** 50), tensor.readSync()],
          'in synchronizeSync': () => [graph.launch(2 ** 50), device.synchronizeSync()],
          capturing: () => device.capture(record).operations,
          calling: () => [core.fill(tensor.rows(1), 3), device.memory(), device.record(), tensor.readSync()],
          failing: () => (async () => core.copy(tensor.rows(1), tensor.rows(0, 63)))().catch(() => {}),
        };
        console.log('ready');
        for (;;) await activities[activity]();
      };
      const random = seeded(1);
      for (let trial = 0; trial < (device.kind === 'cpu' ? 8 : 2); trial++) {
        const worker = start(busy, input);
        await once(worker.stdout, 'data');
        await setTimeout(random.below(20));
        expect(await worker.terminate()).toBe(1);
      }
    },
  );

  test('a tensor cannot be posted to another thread', () => {
    expect(() => structuredClone(device.tensor('f32', [1]))).toThrow('could not be cloned');
  });
});
