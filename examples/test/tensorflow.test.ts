import { describeDevices } from '@warpline/testing';
import { expect, test } from 'vitest';

describeDevices('a TensorFlow.js model', (device) => {
  // A bundle for a GPU host leaves TensorFlow.js out.
  test.skipIf(process.env.WARPLINE_BUNDLED)('learns from the buffer', async () => {
    const { trainBandit } = await import('../tensorflow.ts');
    const { before, after } = await trainBandit(device, 200);
    expect(before).toBeLessThan(0.7);
    expect(after).toBeGreaterThan(0.9);
  });
});
