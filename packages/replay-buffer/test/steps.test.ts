import { ReplayBuffer } from '@warpline/replay-buffer';
import { describeRuns, expectDistribution, expectSame } from '@warpline/testing';
import { expect, test } from 'vitest';
import { helpersFor, range } from './helpers.ts';

const fields = {
  reward: { dtype: 'f32' },
  next: { dtype: 'i32' },
  terminated: { dtype: 'u8' },
  truncated: { dtype: 'u8' },
};
const nStep = {
  n: 3,
  gamma: 0.5,
  reward: 'reward',
  terminated: 'terminated',
  truncated: 'truncated',
  next: 'next',
};
const [NEVER, SECOND] = [
  [0, 0, 0],
  [0, 1, 0],
];

describeRuns('steps', (device, run) => {
  const { gather, sample, filled } = helpersFor(device, run);

  function firstReturn(terminated, truncated, steps = 3, options = nStep) {
    const buffer = new ReplayBuffer(device, { capacity: 8, fields, nStep: options });
    for (const step of range(steps)) {
      buffer.add({
        reward: 2 ** step,
        next: 11 + step,
        terminated: terminated[step],
        truncated: truncated[step],
      });
    }
    const batch = gather(buffer, [0]).readSync();
    return [batch.returns[0], batch.discounts[0], batch.fields.next[0]];
  }

  test('a return sums n rewards', () => {
    expect(firstReturn(NEVER, NEVER)).toEqual([3, 0.125, 13]);
  });

  test('a termination ends it with no discount, truncated or not', () => {
    expect(firstReturn(SECOND, NEVER)).toEqual([2, 0, 12]);
    expect(firstReturn(SECOND, SECOND)).toEqual([2, 0, 12]);
  });

  test('a truncation or the write cursor ends it at the true last observation', () => {
    expect(firstReturn(NEVER, SECOND)).toEqual([2, 0.25, 12]);
    expect(firstReturn(NEVER, NEVER, 2)).toEqual([2, 0.25, 12]);
  });

  test('fields called terminated and truncated need not be named', () => {
    const unnamed = { n: 3, gamma: 0.5, reward: 'reward', next: ['next'] };
    expect(firstReturn(SECOND, NEVER, 3, unnamed)).toEqual([2, 0, 12]);
    expect(firstReturn(NEVER, SECOND, 3, unnamed)).toEqual([2, 0.25, 12]);
  });

  test.each(['done', 'dones', 'isTerminal', 'Terminated'])('a field called %s is never ignored', (name) => {
    const own = { reward: fields.reward, next: fields.next, [name]: { dtype: 'u8' } };
    const unnamed = { n: 3, gamma: 0.5, reward: 'reward', next: 'next' };
    const create = (options) => new ReplayBuffer(device, { capacity: 8, fields: own, ...options });
    expect(() => create({ nStep: unnamed })).toThrow(new RegExp(`'${name}'.*nStep.terminated`));
    expect(() => create({ sequence: { length: 2 } })).toThrow(/sequence.terminated/);
    expect(create({}).capacity).toBe(8);
    for (const [flag, discount] of [
      ['terminated', 0],
      ['truncated', 0.25],
    ]) {
      const buffer = create({ nStep: { ...unnamed, [flag]: name } });
      buffer.add({ reward: [1, 2, 4], next: [11, 12, 13], [name]: SECOND });
      const { returns, discounts } = gather(buffer, [0]).readSync();
      expect([returns[0], discounts[0]]).toEqual([2, discount]);
    }
  });

  test.each(['not_done', 'is_first'])(
    '%s is refused as a named flag, which it would be the opposite of',
    (name) => {
      const options = {
        capacity: 8,
        fields: { ...fields, [name]: { dtype: 'u8' } },
        nStep: { ...nStep, terminated: name },
      };
      expect(() => new ReplayBuffer(device, options)).toThrow(/must be set on an episode's last row/);
    },
  );

  test.each([
    ...[
      'timeout',
      'time_outs',
      'truncation',
      'TimeLimit.truncated',
      'done',
      'is_last',
      'terminateds',
      'game_over',
    ].map((name) => [name, SECOND]),
    ['is_first', [1, 0, 1]],
    ['episodeStarts', [0, 0, 1]],
    ['not_done', [1, 0, 1]],
  ])('beside terminated, a field called %s cuts off returns and sequences', (name, flags) => {
    const buffer = new ReplayBuffer(device, {
      capacity: 8,
      fields: { ...fields, [name]: { dtype: 'f32' } },
      nStep,
      sequence: { length: 3 },
    });
    buffer.add({ reward: [1, 2, 4], next: [11, 12, 13], terminated: NEVER, truncated: NEVER, [name]: flags });
    const batch = gather(buffer, [0]).readSync();
    expect([batch.returns[0], batch.discounts[0], batch.fields.next[0], batch.lengths[0]]).toEqual([
      2, 0.25, 12, 2,
    ]);
  });

  test.each(['is_first', 'notDone'])('returns need more than a field called %s', (name) => {
    const options = {
      capacity: 8,
      fields: { reward: fields.reward, next: fields.next, [name]: { dtype: 'u8' } },
      nStep: { n: 3, gamma: 0.5, reward: 'reward', next: 'next' },
    };
    expect(() => new ReplayBuffer(device, options)).toThrow(/Add a 'terminated' field/);
  });

  test('a row left out at the start of a chunk cuts off the chunk before it', () => {
    const buffer = filled(0, { capacity: 5000, sequence: { length: 3 } });
    buffer.add({ id: range(4100) }, { keep: range(4100).map((row) => row !== 4096) });
    expectSame(gather(buffer, [4094, 4096]).fields.id.readSync(), [4094, 4095, 0, 4097, 4098, 4099]);
  });

  test.each([false, true])('sequences never cross the write cursor (prioritized: %s)', (prioritized) => {
    const buffer = filled(6, { capacity: 4, prioritized, sequence: { length: 3 } });
    const ids = sample(buffer, 200).fields.id.readSync();
    const drawn = range(200).map((draw) => ids.slice(3 * draw, 3 * draw + 3).join());
    expect(new Set(drawn)).toEqual(new Set(['2,3,4', '3,4,5']));
    expectDistribution(
      ['2,3,4', '3,4,5'].map((ids) => drawn.filter((other) => other === ids).length),
      [1, 1],
    );
    gather(buffer, [0]);
    expect(() => device.synchronizeSync()).toThrow(/ReplayBuffer.gather/);
  });

  test("a sequence follows one environment, and is zero after its episode's end", () => {
    const buffer = new ReplayBuffer(device, {
      capacity: 8,
      envs: 2,
      fields: { id: { dtype: 'i32' }, done: { dtype: 'u8' } },
      sequence: { length: 3, terminated: 'done' },
    });
    buffer.add({
      id: [
        [10, 20],
        [11, 21],
        [12, 22],
      ],
      done: [
        [false, false],
        [false, true],
        [false, false],
      ],
    });
    const batch = gather(buffer, [0, 1]);
    expect(batch.fields.id.shape).toEqual([2, 3]);
    const { fields: rows, lengths, mask } = batch.readSync();
    expectSame(rows.id, [10, 11, 12, 20, 21, 0]);
    expectSame(lengths, [3, 2]);
    expectSame(mask, [1, 1, 1, 1, 1, 0]);
  });

  test('with coverStarts, every possible sequence is as likely, so that every row is', () => {
    const buffer = new ReplayBuffer(device, {
      capacity: 12,
      seed: 1,
      fields: { id: { dtype: 'i32' }, terminated: { dtype: 'u8' } },
      sequence: { length: 3, coverStarts: true },
    });
    // Episodes of 5, 2 and 1 rows, and then one whose newest rows start no sequence yet.
    buffer.add({ id: range(10, 1), terminated: [0, 0, 0, 0, 1, 0, 1, 1, 0, 0] });
    const batch = buffer.createBatch(1500);
    run(() => buffer.sample(batch));
    const { fields: rows, indices, lengths } = batch.readSync();
    const counts = {};
    for (const [draw, slot] of indices.entries()) {
      const ids = [...rows.id.subarray(3 * draw, 3 * draw + 3)];
      expect(ids).toEqual(range(3).map((step) => (step < lengths[draw] ? slot + 1 + step : 0)));
      counts[ids.join('')] = (counts[ids.join('')] ?? 0) + 1;
    }
    // Each of the rows 1 to 8 has a total weight of 3.
    const weights = {
      100: 1,
      120: 1,
      123: 1,
      234: 1,
      345: 1,
      450: 1,
      500: 1,
      600: 1,
      670: 2,
      700: 1,
      800: 3,
    };
    expect(Object.keys(counts)).toEqual(Object.keys(weights));
    expectDistribution(Object.values(counts), Object.values(weights));
  });

  test('a sequence may be longer than a block has threads', () => {
    const batch = gather(filled(900, { capacity: 700, sequence: { length: 600 } }), [250, 300]).readSync();
    expectSame(batch.fields.id, [...range(600, 250), ...range(600, 300)]);
    expectSame(batch.mask, Array(1200).fill(1));
  });
});
