import { openDevice, Random, sizeOf } from '@warpline/cuda-core';
import { describeRuns, expectDistribution, expectSame } from '@warpline/testing';
import { expect, test } from 'vitest';

const countTo = (length) => Int32Array.from({ length }, (_, index) => index);

function permutations(rows, length, seed = 1, earlierCalls = 0) {
  using cpu = openDevice('cpu');
  const [random, target] = [new Random(cpu, seed), cpu.tensor('i32', [rows, length])];
  for (let call = 0; call <= earlierCalls; call++) random.permutation(target);
  const values = target.readSync();
  return Array.from({ length: rows }, (_, row) => values.subarray(row * length, (row + 1) * length));
}

function expectEven(outcomes, cells) {
  const counts = new Map();
  for (const outcome of outcomes) counts.set(outcome, (counts.get(outcome) ?? 0) + 1);
  expect(counts.size).toBe(cells);
  expectDistribution([...counts.values()], Array(cells).fill(1));
}

test.each([
  [2, 2],
  [3, 6],
  [4, 24],
  [6, 720],
])('every order of %i is equally likely', (length, orders) => {
  expectEven(permutations(30_000, length).map(String), orders);
});

test.each([32, 33, 40, 64])(
  'of %i, every pair of values is equally likely, and so is either parity',
  (length) => {
    const rows = permutations(20 * length * length, length);
    for (const other of [1, 8])
      expectEven(
        rows.map((row) => row[0] * length + row[other]),
        length * (length - 1),
      );
    const inversions = (row) =>
      row.reduce((count, value, at) => count + row.slice(at).filter((later) => later < value).length, 0);
    expectEven(
      rows.slice(0, 500).map((row) => inversions(row) % 2),
      2,
    );
  },
);

test('a long permutation mixes neighbours and far places alike', () => {
  const [row] = permutations(1, 2 ** 17);
  for (const distance of [1, 512]) {
    expectEven(
      row.slice(distance).map((value, at) => (value >> 13) * 16 + (row[at] >> 13)),
      256,
    );
  }
  expectEven(
    row.map((value, at) => (value >> 13) * 16 + (at >> 13)),
    256,
  );
});

describeRuns('shuffles', (device, run) => {
  test.each([1, 5, 33, 512, 5001])(
    'each run gives new permutations of %i, the same on every device',
    (length) => {
      const [random, target] = [new Random(device, 7), device.tensor('i32', [2, 3, length + 1]).columns(1)];
      run(() => random.permutation(target), 2);
      const expected = permutations(6, length, 7, 1);
      expectSame(
        target.readSync(),
        expected.flatMap((row) => [...row]),
      );
      for (const row of expected) expectSame(row.toSorted(), countTo(length));
      if (length > 5) expect(new Set([...expected, ...permutations(6, length, 7)].map(String)).size).toBe(12);
    },
  );

  test.each([
    [[50], 0, 0],
    [[40, 3], 0, 1],
    [[40, 3], 1, 1],
    [[3, 7, 2, 132], 1, 4],
    [[0, 3], 0, 0],
  ])('shuffle moves %j along axis %i in the order of a permutation', (shape, axis, margin) => {
    const [source, target] = [0, 1].map(() =>
      device.tensor('i32', shape.with(-1, shape.at(-1) + margin)).columns(margin),
    );
    source.write(countTo(source.size));
    const random = new Random(device, 1);
    run(() => random.shuffle(source, target, { axis }));
    const [length, inner] = [shape[axis], sizeOf(shape.slice(axis + 1))];
    const items = permutations(sizeOf(shape.slice(0, axis)), length).flatMap((order, row) =>
      [...order].map((at) => row * length + at),
    );
    expectSame(
      target.readSync(),
      items.flatMap((item) => [...countTo(inner)].map((at) => item * inner + at)),
    );
  });

  test('shuffle refuses to work in place', () => {
    const values = device.tensor('f32', [4]);
    expect(() => new Random(device).shuffle(values, values)).toThrow(/share memory/);
  });
});
