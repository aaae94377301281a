import { describeDevices } from '@warpline/testing';
import { expect, test } from 'vitest';
import { runInSubprocess } from './subprocess.ts';

describeDevices('the end of a process', (device) => {
  test.each(['return', 'exit', 'throw', 'exit in a capture'])('with endless work queued: %s', (input) => {
    runInSubprocess(
      device,
      (core, device, ending) => {
        const [tensor, pinned] = [device.tensor('f32', [100_000]), device.pinned('f32', [])];
        const graph = device.capture(() =>
          device.fork(
            () => core.fill(tensor, 1),
            () => core.fill(pinned, 1),
          ),
        );
        graph.launch(2 ** 50);
        device.record();
        if (ending === 'return') return;
        tensor.read();
        if (ending === 'exit') process.exit();
        if (ending === 'exit in a capture') device.capture(() => process.exit());
        process.on('uncaughtException', () => process.exit());
        throw new Error('unhandled');
      },
      { input },
    );
  });

  test('a pending read keeps the process alive', () => {
    const values = runInSubprocess(device, (core, device) => {
      const tensor = device.tensor('i32', [1]);
      device.capture(() => core.fill(tensor, 5)).launch(20_000);
      tensor.read().then((values) => console.log(values[0]));
    });
    expect(values).toBe(5);
  });

  test("a program's own exit handler can still read", () => {
    const value = runInSubprocess(device, (_, device) => {
      const tensor = device.from(Int32Array.of(5));
      process.on('exit', () => console.log(tensor.readSync()[0]));
    });
    expect(value).toBe(5);
  });
});
