import { describeDevices } from '@warpline/testing';
import { expect, test } from 'vitest';
import { compareReplay } from '../blind-cliffwalk.ts';

describeDevices('Blind Cliffwalk', (device) => {
  test('takes several times fewer updates by priority', () => {
    // Each update waits for the device, which is slow on a GPU that other tests share.
    const { uniform, prioritized } = compareReplay(device, device.kind === 'cpu' ? 8 : 6);
    expect(uniform / prioritized).toBeGreaterThan(3);
  });
});
