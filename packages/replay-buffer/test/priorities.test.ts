import { DeviceFault } from '@warpline/cuda-core';
import { describeRuns, expectClose, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { helpersFor, PROPORTIONAL, range } from './helpers.ts';

describeRuns('priorities', (device, run) => {
  const { floats, integers, add, gather, sample, update, filled, withErrors, stored } = helpersFor(
    device,
    run,
  );

  test('a new row gets the largest stored priority, with alpha applied once', () => {
    const buffer = withErrors([16, 1], { ...PROPORTIONAL, alpha: 0.5 }, { capacity: 4 });
    update(buffer, gather(buffer, [0]), [-4]);
    add(buffer, [2]);
    expect(stored(buffer)).toEqual([2, 1, 4, 0]);
  });

  test.each([0, 0.123, 0.6, 1])('at alpha %f they are the float64 formula, rounded', (alpha) => {
    const random = seeded(1);
    const errors = Float32Array.from([
      0,
      1e-44,
      1e6,
      3e38,
      ...range(300).map(() => -(10 ** (44 * random.uniform() - 37))),
    ]);
    const expected = errors.map((error) => Math.min(Math.abs(error), 1e6) ** alpha);
    expectClose(stored(withErrors(errors, { alpha, epsilon: 0 })), expected, {
      relative: 1.2e-7,
      absolute: 0,
    });
  });

  test('errors at an add set priorities, and one that is not finite is a fault', () => {
    const buffer = filled(1, { capacity: 6, prioritized: { alpha: 0.5, epsilon: 0 } });
    buffer.add({ id: range(4) }, { errors: [-16, 99, 0, 9], keep: [1, 0, 1, 1] });
    expect(stored(buffer)).toEqual([1, 4, 0, 3, 0, 0]);
    buffer.add({ id: range(2) }, { errors: [4, NaN] });
    expect(() => device.synchronizeSync()).toThrow(/ReplayBuffer.add.*5/);
    expect(stored(buffer)).toEqual([1, 4, 0, 3, 2, 2 ** -126]);
    expect(() => buffer.add({ id: 1 }, { errors: [1, 2] })).toThrow(/one error per row/);
    expect(() => filled(1).add({ id: 1 }, { errors: 1 })).toThrow(/prioritized option/);
  });

  test('an update of thousands of draws on a few rows lets only the last errors raise the entry priority', () => {
    const buffer = filled(3, { capacity: 4, prioritized: PROPORTIONAL });
    update(
      buffer,
      gather(
        buffer,
        range(2500).map((draw) => draw % 3),
      ),
      range(2500).map((draw) => 2501 - draw),
    );
    add(buffer, [3]);
    expect(stored(buffer)).toEqual([2, 4, 3, 4]);
  });

  test('the defaults are alpha 0.6 and epsilon 1e-6', () => {
    expectClose(stored(withErrors([0, 2], true)), [1e-6 ** 0.6, 2.000001 ** 0.6], {
      relative: 1e-7,
      absolute: 0,
    });
  });

  test('one graph serves both sides of the diversity boost', () => {
    const buffer = filled(4, { prioritized: PROPORTIONAL });
    const [batch, errors, health] = [gather(buffer, range(4)), floats([1, 1, 1, 1]), floats([0.5])];
    const diversity = { health, actions: integers([0, 0, 0, 2]) };
    run(() => buffer.updatePriorities(batch, errors, { diversity }));
    expect(stored(buffer)).toEqual([1.5, 1.5, 1.5, 2.5]);
    using graph = device.capture(() => buffer.updatePriorities(batch, errors, { diversity }));
    for (const [value, expected] of [
      [0.8, [1, 1, 1, 1]],
      [0, [2, 2, 2, 4]],
    ]) {
      health.write([value]);
      graph.launch();
      expect(stored(buffer)).toEqual(expected);
    }
  });

  test.each([700, 1500])(
    'the boost takes the mean of %i actions, with its own threshold and strength',
    (size) => {
      const buffer = filled(size, { prioritized: PROPORTIONAL });
      const actions = seeded(size).floats(size, 0, 4);
      const diversity = { health: 0.85, actions: floats(actions), below: 0.9, strength: 3 };
      update(buffer, gather(buffer, range(size)), Array(size).fill(2), { diversity });
      const mean = actions.reduce((sum, action) => sum + action) / size;
      const expected = actions.map((action) => 2 * (1 + 3 * 0.15 * Math.abs(action - mean)));
      expectClose(stored(buffer), expected);
      add(buffer, [0]);
      expectClose([stored(buffer)[0]], [Math.max(...expected)]);
    },
  );

  test('an update to an overwritten row is ignored', () => {
    const buffer = filled(2, { prioritized: PROPORTIONAL });
    const batch = sample(buffer, 2);
    add(buffer, [7]);
    update(buffer, batch, [50, 3]);
    expect(stored(buffer)).toEqual([1, 3]);
    add(buffer, [8]);
    expect(stored(buffer)).toEqual([1, 3]);
  });

  test('so is one from before a clear, or from a batch that was never filled', () => {
    const buffer = withErrors([9, 9]);
    const batch = sample(buffer, 2);
    run(() => buffer.clear());
    update(buffer, batch, [5, 5]);
    expect(stored(buffer)).toEqual([0, 0]);
    add(buffer, [0, 1]);
    update(buffer, batch, [5, 5]);
    update(buffer, buffer.createBatch(1), [5]);
    expect(stored(buffer)).toEqual([1, 1]);
  });

  test('priorities for a read come back to its rows, after the batch has moved on', async () => {
    const buffer = filled(4, { prioritized: PROPORTIONAL });
    const batch = gather(buffer, [3, 0, 1]);
    const reading = batch.read();
    buffer.gather(batch, [2, 2, 2]);
    add(buffer, [4]);
    buffer.updatePriorities(await reading, Float32Array.of(5, 6, 7));
    expect(stored(buffer)).toEqual([1, 7, 1, 5]);
  });

  test.each([NaN, Infinity])(
    'the error %f is a fault that names its slot, and lowers its priority',
    (error) => {
      for (const [epsilon, lowest] of [
        [0.25, 0.25],
        [0, 2 ** -126],
      ]) {
        const buffer = withErrors([2, 3, 4], { alpha: 1, epsilon });
        update(buffer, gather(buffer, [2, 1]), [error, 1]);
        expect(() => device.synchronizeSync()).toThrow(/ReplayBuffer.updatePriorities: a TD error.*slot 2/);
        expect(stored(buffer)).toEqual([2 + epsilon, 1 + epsilon, lowest]);
      }
    },
  );

  test.each([2, 1100, 8200])('if all %i errors fail, every row keeps its priority', (size) => {
    const buffer = filled(size, { prioritized: { alpha: 1, epsilon: 0.5 } });
    const [batch, errors] = [buffer.createBatch(size), Array(size).fill(NaN)];
    buffer.gather(batch, range(size));
    update(buffer, batch, errors);
    expect(() => device.synchronizeSync()).toThrow(DeviceFault);
    expectSame(stored(buffer), Array(size).fill(1));
    update(buffer, batch, errors.with(-1, 2));
    expect(() => device.synchronizeSync()).toThrow(DeviceFault);
    expectSame(stored(buffer), Array(size).fill(0.5).with(-1, 2.5));
  });

  test('the entry priority forgets an outlier in the second pass after it was stored', () => {
    const buffer = withErrors([1000, 2]);
    const entries = range(5).map((id) => {
      add(buffer, [id]);
      const entry = stored(buffer)[id % 2];
      update(buffer, gather(buffer, [id % 2]), [3]);
      return entry;
    });
    expect(entries).toEqual([1000, 1000, 1000, 1000, 3]);
  });

  test('a NaN health or action, or a slot out of range, is a fault that changes nothing', () => {
    const buffer = withErrors([2, 3]);
    const batch = gather(buffer, [0, 1]);
    for (const [health, action] of [
      [NaN, 1],
      [0.5, NaN],
    ]) {
      update(buffer, batch, [1, 1], {
        diversity: { health: floats([health]), actions: floats([0, action]) },
      });
      expect(() => device.synchronizeSync()).toThrow(DeviceFault);
    }
    batch.indices.write([2, -5]);
    update(buffer, batch, [1, 1]);
    expect(() => device.synchronizeSync()).toThrow(DeviceFault);
    expectSame(stored(buffer), [2, 3]);
  });
});
