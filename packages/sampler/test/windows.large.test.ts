import { DataSet, WindowSampler } from '@warpline/sampler';
import { describeDevices, expectSame, hasRoom, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { expectBatch, filled } from './reference.ts';

describeDevices('large windows', (device) => {
  test.each(['batch-major', 'time-major'])('a batch of many blocks, %s', (layout) => {
    const fields = {
      x: filled(device, seeded(1), 'f32', [9000, 15]),
      y: filled(device, seeded(2), 'u8', [9000]),
    };
    const sampler = new WindowSampler(new DataSet(device, { lengths: [5000, 4000], fields }), {
      length: 16,
      layout,
    });
    const batch = sampler.createBatch(10_003, { window: ['x', 'y'], next: ['x'] });
    sampler.sample(batch);
    expectBatch(sampler, batch);
  });

  test.runIf(device.kind === 'cuda' && hasRoom(device, 4))('rows past 2^32 are reached', () => {
    const from = 2 ** 32 + 5;
    using data = new DataSet(device, { lengths: [from + 4], fields: { x: { dtype: 'u8' } } });
    data.writeColumns({ x: [1, 2, 3, 4] }, { row: from });
    const sampler = new WindowSampler(data, { length: 3, ranges: [{ from }] });
    const batch = sampler.createBatch(1, { next: ['x'] });
    sampler.sample(batch);
    expectSame(batch.next.x.readSync(), [2, 3, 4]);
    expect(batch.anchors.readSync()[0]).toBe(BigInt(from));
  });
});
