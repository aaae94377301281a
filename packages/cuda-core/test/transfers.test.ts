import { describeDevices } from '@warpline/testing';
import { expect, test } from 'vitest';

describeDevices('large transfers', (device) => {
  test('arrive whole, one straight after another', async () => {
    const size = 3 * 2 ** 20 + 5;
    const [first, second] = [1, 3].map((step) => new Uint32Array(size).map((_, index) => index * step));
    const [a, b] = [device.tensor('u32', [size]), device.tensor('u32', [size])];
    a.write(first);
    b.write(second);
    expect(Buffer.from(a.readSync().buffer).equals(new Uint8Array(first.buffer))).toBe(true);
    expect(Buffer.from((await b.read()).buffer).equals(new Uint8Array(second.buffer))).toBe(true);
    expect([...b.rows(size - 2).readSync()]).toEqual([...second.subarray(-2)]);
  });
});
