import { describeDevices } from '@warpline/testing';
import { expect, test } from 'vitest';
import { trainCartPole } from '../cartpole.ts';

describeDevices('CartPole', (device) => {
  test('is solved', () => {
    expect([...trainCartPole(device, 1)].at(-1).meanReturn).toBeGreaterThanOrEqual(475);
  });
});
