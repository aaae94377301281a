import { openDevice, Random } from '@warpline/cuda-core';
import { rowwise } from '@warpline/kernel';
import {
  describeDevices,
  describeRuns,
  expectClose,
  expectDistribution,
  expectSame,
} from '@warpline/testing';
import { expect, test } from 'vitest';
import { assembleEveryProgram } from './support/assembler.ts';
import { read, tensorOf } from './support/run.ts';

assembleEveryProgram();

describeRuns('draws', (device, run) => {
  test.each([16, 1000])("are the core's Philox words by call, row and position, for %i rows", (rows) => {
    const skips = Array.from({ length: rows }, (_, row) => row % 7);
    const [skip, y, random] = [
      tensorOf(device, skips, 'i32'),
      device.tensor('f32', [rows, 2]),
      new Random(device, 2n ** 63n + 5n),
    ];
    const kernel = rowwise((row, draws) => {
      const first = draws.uniform();
      for (let count = 0; count < row.skip; count++) draws.uniform();
      return { y: [first, draws.uniform()] };
    });
    run(() => kernel({ skip }, { y }, { random }), 3);

    const blocks = [0n, 2n ** 32n].map((firstBlock) => {
      const [twin, words] = [new Random(device, 2n ** 63n + 5n), device.tensor('u32', [rows, 4])];
      for (let call = 0; call < 3; call++) twin.bits(words, firstBlock);
      return words.readSync();
    });
    const draw = (row, position) => (blocks[position >> 2][4 * row + (position & 3)] >>> 8) / 2 ** 24;
    expectSame(
      y.readSync(),
      skips.flatMap((count, row) => [draw(row, 0), draw(row, count + 1)]),
    );
    expect(read(random.counter)[1]).toBe(3n);
  });
});

describeDevices('draws', (device) => {
  const ROWS = 20_000;
  function drawn(draw, precision, where = device) {
    const y = where.tensor('f64', [ROWS]);
    rowwise((_, random) => ({ y: draw(random) }), { precision })({}, { y }, { random: new Random(where, 1) });
    return read(y);
  }
  const countsOf = (values, bins) =>
    Array.from({ length: bins }, (_, bin) => values.filter((value) => value === bin).length);
  const LONG_WEIGHTS = Array.from({ length: 40 }, (_, index) => index % 5);
  // The standard normal's mass between whole numbers, from below -2 to above 2.
  const NORMAL = [0.02275, 0.13591, 0.34134, 0.34134, 0.13591, 0.02275];

  const DISTRIBUTIONS = [
    ['uniform', (random) => Math.floor(random.uniform(-3, 5)) + 3, Array(8).fill(1)],
    ['normal', (random) => Math.min(Math.max(Math.floor(random.normal(6, 2) / 2), 0), 5), NORMAL],
    ['integer', (random) => random.integer(7), Array(7).fill(1)],
    ['integer with a drawn bound', (random) => random.integer(-1, random.integer(2) + 1) + 1, [5, 5, 2]],
    [
      'categorical',
      (random) => random.categorical([-Infinity, 100, 100 + Math.log(3), -Infinity]),
      [0, 1, 3, 0],
    ],
    ['a long categorical', (random) => random.categorical(LONG_WEIGHTS.map(Math.log)), LONG_WEIGHTS],
  ];

  for (const precision of ['f32', 'f64']) {
    test.each(DISTRIBUTIONS)(`%s has its distribution in ${precision}`, (_, draw, weights) => {
      const counts = countsOf(drawn(draw, precision), weights.length);
      expect(counts.reduce((a, b) => a + b)).toBe(ROWS);
      expectDistribution(counts, weights);
    });

    test(`normal has variance 1 in ${precision}, and the same bits as on the CPU`, () => {
      using cpu = openDevice('cpu');
      const values = drawn((random) => random.normal(), precision);
      expectClose([values.reduce((sum, value) => sum + value ** 2, 0) / ROWS], [1], { absolute: 0.03 });
      expectSame(
        values,
        drawn((random) => random.normal(), precision, cpu),
      );
    });
  }

  test('from nothing raise a fault', () => {
    const x = tensorOf(device, [0]);
    rowwise((row, random) => ({ x: random.integer(row.x) }))({ x }, { x }, { random: new Random(device, 1) });
    expect(() => device.synchronizeSync()).toThrow(/out of range/);
    rowwise((row, random) => ({ x: random.categorical([0, row.x / 0]) }))(
      { x },
      { x },
      { random: new Random(device, 1) },
    );
    expect(() => device.synchronizeSync()).toThrow(/threw/);
  });
});
