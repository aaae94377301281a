import { openDevice, Random } from '@warpline/cuda-core';
import { describeRuns, expectClose, expectDistribution, expectSame } from '@warpline/testing';
import { expect, test } from 'vitest';

function histogram(values, cells, cellOf) {
  const counts = new Array(cells).fill(0);
  for (const value of values) counts[cellOf(value)]++;
  return counts;
}

const keyOf = (...args) => new Random(...args).counter.readSync()[0];

test('generators without a seed differ from each other and from those with small seeds', () => {
  using device = openDevice('cpu');
  const keys = [undefined, 'a', 'b'].flatMap((purpose) =>
    Array.from({ length: 50 }, (_, seed) => [
      keyOf(device, seed, purpose),
      keyOf(device, undefined, purpose),
    ]),
  );
  expect(new Set(keys.flat()).size).toBe(300);
});

test('a default stream depends only on the earlier unseeded generators of its device and purpose', () => {
  using one = openDevice('cpu');
  using other = openDevice('cpu');
  const expected = [keyOf(one, undefined, 'a'), keyOf(one, undefined, 'a')];
  const first = keyOf(other, undefined, 'a');
  keyOf(other, 3, 'a');
  keyOf(other, undefined, 'b');
  expect([first, keyOf(other, undefined, 'a')]).toEqual(expected);
});

test('a seed gives the key that it gave in version 0.1', () => {
  using device = openDevice('cpu');
  expect([keyOf(device, 0), keyOf(device, 7), keyOf(device, 7, 'a')]).toEqual([0n, 7n, 0xcabd1bca128197cdn]);
});

describeRuns('Random', (device, run) => {
  // Random123's known answers.
  test.each([
    [0n, 0n, 0n, [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]],
    [2n ** 64n - 1n, 2n ** 64n - 1n, 2n ** 64n - 1n, [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]],
    [
      0x85a308d3243f6a88n,
      0x0370734413198a2en,
      0x299f31d0a4093822n,
      [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
    ],
  ])('is Philox4x32-10 at block %s', async (block, call, key, words) => {
    const random = new Random(device);
    const target = device.tensor('u32', [4]);
    random.counter.write([key, call]);
    run(() => random.bits(target, block));
    expectSame(await target.read(), words);
  });

  test('a draw depends only on the seed, the call and its index', async () => {
    const [random, target] = [new Random(device, 5), device.tensor('f32', [70_001])];
    run(() => random.uniform(target, { low: -0.3, high: 7 }), 3);

    using other = openDevice('cpu', { threads: 1 });
    const [twin, longer] = [new Random(other, 5), other.tensor('f32', [80_000])];
    twin.normal(longer.rows(0, 1));
    twin.normal(longer.rows(0, 0));
    twin.uniform(longer, { low: -0.3, high: 7 });
    expectSame(await target.read(), await longer.rows(0, 70_001).read());
  });

  test.each([1, 2, 4])('a view with a margin of %i gets the values of a whole tensor', (margin) => {
    const [wide, whole] = [device.tensor('f32', [9, 23 + 2 * margin]), device.tensor('f32', [9, 23])];
    for (const target of [wide.columns(margin, margin + 23), whole]) new Random(device, 5).uniform(target);
    const [values, edge] = [Array.from(whole.readSync()), Array(margin).fill(0)];
    const rows = Array.from({ length: 9 }, (_, row) => [
      ...edge,
      ...values.slice(23 * row, 23 * (row + 1)),
      ...edge,
    ]);
    expectSame(wide.readSync(), rows.flat());
  });

  test('purposes separate generators of one seed', () => {
    const draw = (purpose) => {
      const [random, target] = [new Random(device, 1, purpose), device.tensor('u32', [4])];
      run(() => random.bits(target));
      return target.readSync().join();
    };
    expect(new Set([undefined, 'a', 'b', 'a'].map(draw)).size).toBe(3);
  });

  test('uniform values are even, and never reach the top', async () => {
    const [random, target] = [new Random(device, 0), device.tensor('f32', [40_000])];
    run(() => random.uniform(target));
    expectDistribution(
      histogram(await target.read(), 50, (value) => Math.floor(value * 50)),
      Array(50).fill(1),
    );
    run(() => random.uniform(target, { low: 1, high: 1 + 2 ** -22 }));
    expect(new Set(await target.read())).toEqual(new Set([1, 1 + 2 ** -23]));
  });

  test('normal values have the shape of the bell', async () => {
    const [random, target] = [new Random(device, 2), device.tensor('f32', [80_000])];
    run(() => random.normal(target, { mean: 3, deviation: 2 }));
    const values = await target.read();
    const cellOf = (value) => Math.max(0, Math.min(7, Math.floor((value - 3) / 2) + 4));
    const half = [0.00135, 0.0214, 0.135905, 0.341345];
    expectDistribution(histogram(values, 8, cellOf), [...half, ...half.toReversed()]);
    const products = values.reduce((total, value, index) => total + (value - 3) * (values[index ^ 1] - 3), 0);
    expectClose([products / values.length / 4], [0], { absolute: 0.02 });
  });

  test('normal values are those of Box and Muller, to the last digits', () => {
    const [words, target] = [device.tensor('u32', [20_000]), device.tensor('f32', [20_000])];
    new Random(device, 4).bits(words);
    const random = new Random(device, 4);
    run(() => random.normal(target));
    const expected = Array.from(words.readSync()).map((_, at, bits) => {
      const radius = Math.sqrt(-2 * Math.log(Math.fround(Math.fround(bits[at & ~1]) + 1) / 2 ** 32));
      return radius * (at % 2 ? Math.sin : Math.cos)((2 * Math.PI * (bits[at | 1] >>> 8)) / 2 ** 24);
    });
    expectClose(target.readSync(), expected, { absolute: 4e-6, relative: 0 });
  });

  test.each(['u8', 'i32', 'i64'])('%s integers in a view are those of a contiguous tensor', (dtype) => {
    const [whole, packed] = [7, 5].map((cols) => device.tensor(dtype, [301, cols]));
    for (const target of [whole.columns(1, 6), packed]) {
      const random = new Random(device, 3);
      run(() => random.integers(target, { low: 1, high: 200 }));
    }
    expect(whole.columns(1, 6).readSync()).toEqual(packed.readSync());
    expect(whole.readSync().filter(Boolean)).toEqual(packed.readSync());
  });

  test('integers are even in a range of more than 32 bits', async () => {
    const [random, target] = [new Random(device, 3), device.tensor('u64', [5001])];
    run(() => random.integers(target, { high: 3 * 2 ** 40 }));
    expectDistribution(
      histogram(await target.read(), 3, (value) => Number(value >> 40n)),
      [1, 1, 1],
    );
  });

  test('integers are even, in small and huge ranges', async () => {
    const [random, small, huge] = [
      new Random(device, 3),
      device.tensor('i32', [20_000]),
      device.tensor('u32', [20_000]),
    ];
    run(() => {
      random.integers(small, { low: -3, high: 4 });
      random.integers(huge, { high: 3 * 2 ** 30 });
    });
    expectDistribution(
      histogram(await small.read(), 7, (value) => value + 3),
      Array(7).fill(1),
    );
    expectDistribution(
      histogram(await huge.read(), 3, (value) => value >>> 30),
      [1, 1, 1],
    );
    expectDistribution(
      histogram(await huge.read(), 3, (value) => value % 3),
      [1, 1, 1],
    );
  });
});
