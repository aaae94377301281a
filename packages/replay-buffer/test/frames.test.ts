// model.test.ts has frames together with every other option.
import { ReplayBuffer } from '@warpline/replay-buffer';
import { describeRuns, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { helpersFor, range } from './helpers.ts';

describeRuns('frames', (device, run) => {
  const { gather } = helpersFor(device, run);
  const stacked = (capacity, obs, more = { next: { nextOf: 'obs' }, truncated: { dtype: 'u8' } }) =>
    new ReplayBuffer(device, { capacity, fields: { obs: { dtype: 'u8', ...obs }, ...more } });

  test('stacks are right at a start, at a truncation, at the newest row and at the oldest', () => {
    const buffer = stacked(4, { stack: 3 });
    buffer.add({ obs: [1, 2, 3, 4, 10, 11], next: [2, 3, 4, 5, 11, 12], truncated: [0, 0, 0, 1, 0, 0] });
    const { obs, next } = gather(buffer, [2, 3, 0, 1]).readSync().fields;
    expectSame(obs, [1, 2, 3, 2, 3, 4, 10, 10, 10, 10, 10, 11]);
    expectSame(next, [2, 3, 4, 3, 4, 5, 10, 10, 11, 10, 11, 12]);
  });

  test('a stack needs no next field, and obeys a flag on first rows', () => {
    const buffer = stacked(9, { stack: 2, padding: 'zeros' }, { is_first: { dtype: 'u8' } });
    buffer.add({ obs: [1, 2, 3, 4], is_first: [1, 0, 1, 0] });
    expectSame(gather(buffer, range(4)).fields.obs.readSync(), [0, 1, 1, 2, 0, 3, 3, 4]);
  });

  test('a next field needs no stack and no flag', () => {
    const buffer = stacked(9, {}, { next: { nextOf: 'obs' } });
    buffer.add({ obs: [1, 2, 7], next: [2, 3, 8] });
    const { obs, next } = gather(buffer, range(3)).readSync().fields;
    expectSame([...obs, ...next], [1, 2, 7, 2, 3, 8]);
  });

  test('whole frames of many environments go from views to views', () => {
    const [envs, width, random] = [5, 84 * 84, seeded(1)];
    const buffer = new ReplayBuffer(device, {
      capacity: 4 * envs,
      envs,
      fields: {
        obs: { dtype: 'u8', shape: [84, 84], stack: 2, scale: 0.5 },
        next: { nextOf: 'obs' },
        done: { dtype: 'u8' },
      },
    });
    const films = range(envs).map(() => Uint8Array.from(random.integers(4 * width, 256)));
    const all = device.from(Uint8Array.from(films.flatMap((film) => [...film]))).reshape([envs, 4 * width]);
    const [frame, done] = [
      (step) => all.columns(step * width, (step + 1) * width),
      device.tensor('u8', [envs]),
    ];
    for (const step of range(3)) run(() => buffer.add({ obs: frame(step), next: frame(step + 1), done }));
    const next = device.tensor('f32', [envs, 2 * width + 4]).columns(4, 2 * width + 4);
    const batch = buffer.createBatch(envs, { into: { next } });
    buffer.gather(batch, range(envs, 2 * envs));
    const expected = (from) =>
      films.flatMap((film) =>
        Array.from(film.subarray(from * width, (from + 2) * width), (value) => value / 2),
      );
    expect(batch.fields.obs.shape).toEqual([envs, 2, 84, 84]);
    expectSame(batch.readSync().fields.obs, expected(1));
    expectSame(batch.readSync().fields.next, expected(2));
  });

  test('the buffer fills with episodes of 128 steps, and drops its oldest rows for shorter ones', () => {
    for (const [length, size] of [
      [128, 1280],
      [1, 651],
    ]) {
      const buffer = stacked(1280, { dtype: 'i32', stack: 4 });
      const ids = range(1500);
      buffer.add({ obs: ids, next: range(1500, 1), truncated: ids.map((id) => id % length === length - 1) });
      expect(buffer.sizeSync()).toBe(size);
    }
  });

  test('a whole stack in place of a frame is refused as such', () => {
    const buffer = stacked(9, { shape: [2], stack: 3 });
    for (const obs of [new Uint8Array(6), device.tensor('u8', [1, 3, 2])]) {
      expect(() => buffer.add({ obs, next: obs, truncated: 0 })).toThrow(/not a whole stack/);
    }
  });

  test('wrong options are refused by name', () => {
    for (const [fields, cause, options] of [
      [{ obs: { dtype: 'u8', stack: 2 } }, /no field marks episodes/],
      [{ obs: { dtype: 'u8', stack: 0 } }, /obs.stack/],
      [{ obs: { dtype: 'u8', padding: 'zeros' } }, /needs the stack option/],
      [{ obs: { dtype: 'f32', scale: 2 } }, /u8, to have a scale/],
      [{ obs: { dtype: 'u8' }, next: { nextOf: 'ob' } }, /next.nextOf/],
      [{ obs: { dtype: 'u8' }, a: { nextOf: 'obs' }, b: { nextOf: 'obs' } }, /b.nextOf/],
      [{ obs: { dtype: 'u8' }, next: { nextOf: 'obs', stack: 2 } }, /stack/],
      [{ obs: { dtype: 'u8', stack: 1 } }, /two steps/, { envs: 4 }],
      [
        { r: { dtype: 'f32', stack: 1 } },
        /nStep.reward/,
        { nStep: { n: 2, gamma: 1, reward: 'r', next: [] } },
      ],
      [{ obs: { dtype: 'u8' } }, /prioritized and shuffled/, { prioritized: true, shuffled: true }],
    ]) {
      expect(() => new ReplayBuffer(device, { capacity: 4, fields, ...options })).toThrow(cause);
    }
  });
});
