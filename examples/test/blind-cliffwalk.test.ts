import { describeDevices } from '@warpline/testing';
import { expect, test } from 'vitest';
import { compareReplay } from '../blind-cliffwalk.ts';

describeDevices('Blind Cliffwalk', (device) => {
  test('takes several times fewer updates by priority', () => {
    const { uniform, prioritized } = compareReplay(device, 8);
    expect(uniform / prioritized).toBeGreaterThan(3);
  });
});
