// A GPU changes its method with the width and alignment of rows, and with their number. The CPU does not, and
// model.test.ts checks it.
import { hashState, openDevice } from '@warpline/cuda-core';
import { ReplayBuffer } from '@warpline/replay-buffer';
import { describeDevices, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';

describeDevices('every size gives what the CPU gives', (device) => {
  // `use` fills a buffer, and returns a batch of it.
  async function expectSameAsCpu(options, use) {
    using cpu = openDevice('cpu');
    const [found, expected] = await Promise.all(
      [device, cpu].map(async (each) => {
        const buffer = new ReplayBuffer(each, { seed: 1, ...options });
        const { fields, indices, lengths = [] } = use(buffer, each, seeded(1)).readSync();
        const outputs = [indices, lengths, ...Object.values(fields), [buffer.tree?.totalSync() ?? 0]];
        return { outputs, hash: await hashState(buffer) };
      }),
    );
    for (const [index, output] of found.outputs.entries()) expectSame(output, expected.outputs[index]);
    expect(found.hash).toBe(expected.hash);
  }

  const onGpu = test.runIf(device.kind === 'cuda');
  const kinds = [
    { dtype: 'u8' },
    { dtype: 'u8', scale: 0.5 },
    { dtype: 'f32' },
    { dtype: 'f32', store: 'bf16' },
  ];

  const cases = kinds.flatMap((kind) => [17, 254, 259, 516, 2051].map((width) => [kind, width, 9]));

  onGpu.each([...cases, [kinds[1], 2047, 400]])(
    'frames of %j and width %i, in a batch of %i',
    async (kind, width, size) => {
      const [envs, steps] = [3, 7];
      const obs = { ...kind, shape: [width], stack: 2, padding: 'zeros' };
      const fields = {
        obs,
        next: { nextOf: 'obs' },
        plain: { ...kind, shape: [width] },
        done: { dtype: 'u8' },
      };
      await expectSameAsCpu({ capacity: 6 * envs, envs, fields }, (buffer, each, random) => {
        const film = each.tensor(kind.dtype, [(steps + 1) * envs, width]);
        film.write([...random.integers(film.size, 256)]);
        const [before, after] = [film.rows(0, steps * envs), film.rows(envs)].map((part) =>
          part.reshape([steps, envs, width]),
        );
        // The next frames are right but for a few elements, at which episodes start.
        const next = each.tensor(kind.dtype, after.shape);
        const values = after.readSync();
        for (const [row, column] of [
          [1, 0],
          [5, width - 1],
          [9, width >> 1],
        ])
          values[row * width + column] ^= 1;
        next.write(values);
        const done = Array.from(random.integers(steps * envs, 6), (value) => value === 0);
        buffer.add({ obs: before, next, plain: after, done });
        const wide = each.tensor(kind.scale ? 'f32' : kind.dtype, [size, 2 * width + 1]);
        const batch = buffer.createBatch(size, { into: { next: wide.columns(1) } });
        buffer.sample(batch);
        return batch;
      });
    },
  );

  onGpu.each([
    [30_000, 3001, 2300],
    [140_000, 5000, 4400],
    [140_000, 139_999, 8300],
  ])('%i slots, adds of %i rows, and prioritized batches of %i', async (capacity, rows, size) => {
    const fields = { obs: { dtype: 'f32', shape: [3] } };
    const prioritized = { normalize: 'buffer-max' };
    await expectSameAsCpu({ capacity, fields, prioritized }, (buffer, _, random) => {
      const batch = buffer.createBatch(size);
      for (let round = 0; round < 2; round++) {
        buffer.add({ obs: random.floats(3 * rows) }, { errors: random.floats(rows) });
        buffer.sample(batch);
        buffer.updatePriorities(batch, random.floats(size));
      }
      return batch;
    });
  });

  onGpu.each([
    [150, 'f64'],
    [9, 'bf16'],
  ])('sequences of %i steps, with a flag of %s', async (length, dtype) => {
    const [capacity, fields] = [2000, { obs: { dtype: 'f32', shape: [5] }, terminated: { dtype } }];
    const sequence = { length, coverStarts: true };
    await expectSameAsCpu({ capacity, fields, sequence }, (buffer, _, random) => {
      const terminated = Array.from(random.integers(capacity, length), (value) => (value ? -0 : -2));
      buffer.add({ obs: random.floats(5 * capacity), terminated });
      const batch = buffer.createBatch(40);
      buffer.sample(batch);
      return batch;
    });
  });
});
