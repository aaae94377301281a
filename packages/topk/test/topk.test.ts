import { ArgumentError, DisposedError, fill, openDevice, Random, sum } from '@warpline/cuda-core';
import { describeDevices, describeRuns, expectSame } from '@warpline/testing';
import { topk } from '@warpline/topk';
import { expect, test } from 'vitest';
import { ranked } from './reference.ts';

describeRuns('topk', (device, run) => {
  function winners(scores: ArrayLike<number>, k: number, sorted = false) {
    const input = device.from(Float32Array.from(scores));
    const indices = device.tensor('i32', [k]);
    const mask = device.from(new Uint8Array(scores.length).fill(9));
    run(() => topk(input, k, { indices, mask, sorted }));
    const found = [...indices.readSync()];
    expect([...mask.readSync()]).toEqual(Array.from(scores, (_, column) => Number(found.includes(column))));
    return found;
  }

  test('gives a tie to the lower index', () => {
    expect(winners([3, 2, 3, 2, 1, 1], 3)).toEqual([0, 1, 2]);
    expect(winners([3, 2, 3, 2, 1, 1], 3, true)).toEqual([0, 2, 1]);
  });

  test('ranks NaN below every number', () => {
    expect(winners([-1, NaN, 2], 2)).toEqual([0, 2]);
    expect(winners([NaN, -Infinity, NaN], 2, true)).toEqual([1, 0]);
  });

  test('takes -0 and +0 as equal', () => {
    expect(winners([-0, 0, -0, 0], 3, true)).toEqual([0, 1, 2]);
  });

  test('picks exactly 41 of 2,048 scores that are all -Infinity', () => {
    expect(winners(new Array(2048).fill(-Infinity), 41)).toEqual([...Array(41).keys()]);
  });

  test('picks none for k = 0 and all for k = n, and refuses more', () => {
    expect(winners([1, 2, 3], 0)).toEqual([]);
    expect(winners([1, 2, 3], 0, true)).toEqual([]);
    expect(winners([1, 2, 3], 3)).toEqual([0, 1, 2]);
    expect(winners([], 0)).toEqual([]);
    expect(() => winners([1, 2, 3], 4)).toThrow(/topk: k must be .* at most 3, but is 4/);
  });

  test('works along the last of any number of axes', () => {
    const scores = device.from(new Float32Array([1, 2, 4, 3, 5, 5, 0, 7]), [2, 2, 2]);
    const values = device.tensor('f32', [2, 2, 1]);
    run(() => topk(scores, 1, { values, sorted: true }));
    expect([...values.readSync()]).toEqual([2, 4, 5, 7]);
  });

  test('does nothing for no rows', () => {
    const [scores, indices] = [device.tensor('f32', [0, 5]), device.tensor('i32', [0, 2])];
    run(() => topk(scores, 2, { indices, sorted: true }));
    expect(indices.readSync()).toHaveLength(0);
  });
});

describeDevices('topk beside the core', (device) => {
  test('shares one stream and one capture with it', () => {
    const [scores, mask] = [device.tensor('f32', [4, 700]), device.tensor('u8', [4, 700])];
    const [indices, count] = [device.tensor('i32', [4, 9]), device.tensor('i32', [1])];
    const random = new Random(device, 5);
    const graph = device.capture(() => {
      random.normal(scores);
      topk(scores, 9, { mask, indices, sorted: true });
      sum(mask, count);
      fill(mask, 3);
    });
    expect(graph.operations).toEqual(['Random.normal', 'topk', 'sum', 'fill']);
    const seen = new Set<string>();
    for (const launches of [1, 3]) {
      graph.launch(launches);
      const expected = [0, 1, 2, 3].flatMap((row) =>
        ranked(scores.rows(row, row + 1).readSync()).slice(0, 9),
      );
      expectSame(indices.readSync(), expected);
      expect(count.readSync()[0]).toBe(36);
      seen.add(expected.join());
    }
    expect(seen.size).toBe(2);
  });

  test('gives each branch of a fork its own scratch memory', () => {
    const random = new Random(device, 6);
    const jobs = [5, 4000].map((k) => ({
      k,
      scores: device.tensor('f32', [20_000]),
      indices: device.tensor('i32', [k]),
    }));
    for (const { scores } of jobs) random.uniform(scores);
    device.fork(
      ...jobs.map(
        ({ scores, k, indices }) =>
          () =>
            topk(scores, k, { indices, sorted: true }),
      ),
    );
    for (const { scores, k, indices } of jobs)
      expectSame(indices.readSync(), ranked(scores.readSync()).slice(0, k));
  });

  test('refuses bad arguments by name', () => {
    const [scores, mask] = [device.tensor('f32', [2, 4]), device.tensor('u8', [2, 4])];
    using other = openDevice('cpu');
    const refusals: [() => void, RegExp][] = [
      [() => topk([1, 2] as never, 1, { mask }), /scores must be a tensor/],
      [() => topk(mask as never, 1, { mask }), /scores must be f32/],
      [() => topk(device.tensor('f32', []), 1, { mask }), /scores must be a tensor with at least one axis/],
      [() => topk(scores, 1.5, { mask }), /k must be a whole number/],
      [() => topk(scores, -1, { mask }), /k must be .* at least 0/],
      [() => topk(scores, 1, undefined as never), /outputs must be an object/],
      [() => topk(scores, 1, {}), /with a mask, indices or values/],
      [() => topk(scores, 1, { masks: mask } as never), /unknown key 'masks'/],
      [() => topk(scores, 1, { mask, sorted: 1 as never }), /sorted must be true or false/],
      [() => topk(scores, 1, { mask: mask.reshape([4, 2]) }), /mask must be of shape \[2, 4\]/],
      [() => topk(scores, 1, { indices: device.tensor('i32', [2]) }), /indices must be of shape \[2, 1\]/],
      [() => topk(scores, 1, { values: scores.columns(0, 1) }), /values must not share memory with scores/],
      [() => topk(scores, 1, { mask: other.tensor('u8', [2, 4]) }), /mask must be on the same device/],
    ];
    for (const [call, message] of refusals) {
      expect(call).toThrow(ArgumentError);
      expect(call).toThrow(message);
    }
    mask.dispose();
    expect(() => topk(scores, 1, { mask })).toThrow(DisposedError);
  });
});
