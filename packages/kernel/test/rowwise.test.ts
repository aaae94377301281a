import { ArgumentError, cast, DeviceFault, DTYPES, fill } from '@warpline/cuda-core';
import { rowIndex, rowwise, whole } from '@warpline/kernel';
import { describeDevices, describeRuns, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { assembleEveryProgram } from './support/assembler.ts';
import { apply, read, tensorOf } from './support/run.ts';

assembleEveryProgram();

const affine = rowwise(function stretch({ x, scale }) {
  return { y: scale * x + 1 };
});

describeRuns(
  'rowwise',
  (device, run) => {
    test.each([0, 1, 255, 257, 2 ** 19 + 3])('covers %i rows, and nothing past them', (rows) => {
      const values = seeded(rows).floats(rows);
      const padded = device.tensor('f32', [rows + 2]);
      run(
        (
          (x, y) => () =>
            affine({ x, scale: 2 }, { y })
        )(device.from(values), padded.rows(1, rows + 1)),
      );
      const expected = new Float32Array(rows + 2);
      expected.set(
        values.map((x) => 2 * x + 1),
        1,
      );
      expectSame(padded.readSync(), expected);
    });

    test('updates in place, and reads a tensor with no axes on every run', () => {
      const [x, scale] = [tensorOf(device, [0, 1]), tensorOf(device, 2)];
      run(() => {
        affine({ x, scale }, { y: x });
        fill(scale, 10);
      }, 2);
      expect(read(x)).toEqual([11, 31]);
    });

    test('runs in the branches of a fork that share an input', () => {
      const [x, a, b] = [tensorOf(device, [1, 2]), device.tensor('f32', [2]), device.tensor('f32', [2])];
      run(() =>
        device.fork(
          () => affine({ x, scale: 2 }, { y: a }),
          () => affine({ x, scale: 0.5 }, { y: b }),
        ),
      );
      expect([...read(a), ...read(b)]).toEqual([3, 5, 1.5, 2]);
    });
  },
  { portable: true },
);

describeDevices('rowwise', (device) => {
  test('names its operation after the function', () => {
    const x = device.tensor('f32', [1]);
    expect(device.capture(() => affine({ x, scale: 1 }, { y: x })).operations).toEqual(['rowwise(stretch)']);
  });

  test.each(DTYPES)('reads and writes %s as cast does', (dtype) => {
    const isFloat = dtype.includes('f');
    const values = tensorOf(
      device,
      isFloat
        ? [
            [-1.00390625, 1e-7, 65_519, 7e4],
            [NaN, -0, -Infinity, 1 / 3],
          ]
        : [
            [0, 1.9, 255, -0.5],
            [7, 8, 9, 10],
          ],
    );
    const [ours, theirs] = [0, 1].map(() => device.tensor(dtype, [2, 4]));
    const [oursBack, theirsBack] = [0, 1].map(() => device.tensor('f32', [2, 4]));
    const identity = rowwise((row) => row);
    identity({ x: values }, { x: ours });
    identity({ x: ours }, { x: oursBack });
    cast(values, theirs);
    cast(theirs, theirsBack);
    expect(read(ours)).toEqual(read(theirs));
    expect(read(oursBack)).toEqual(read(theirsBack));
  });

  test('keeps integers exact past the precision of floats', () => {
    const time = device.from(new BigInt64Array([1_700_000_000_123_456_789n]));
    const [count, big] = [tensorOf(device, [2 ** 24 + 1], 'i32'), tensorOf(device, [2 ** 32 - 1], 'u32')];
    const compute = ({ time, count, big, step }) => [
      time + count,
      count * count,
      big + step,
      Math.floor(time / 1000),
      time % 1000,
    ];
    expect(
      apply(device, compute, { time, count, big, step: 2 ** 40 + 1 }, { dtype: 'i64', shape: [5] }),
    ).toEqual([
      1_700_000_000_140_234_006n,
      281_475_010_265_089n,
      1_103_806_595_072n,
      1_700_000_000_123_456n,
      789n,
    ]);
  });

  test('computes in f64 on request, or if an input is f64', () => {
    const third = ({ x }) => x / 3;
    expect(apply(device, third, { x: tensorOf(device, [1]) }, { dtype: 'f64' })).toEqual([
      Math.fround(1 / 3),
    ]);
    expect(apply(device, third, { x: tensorOf(device, [1]) }, { dtype: 'f64', precision: 'f64' })).toEqual([
      1 / 3,
    ]);
    expect(apply(device, third, { x: tensorOf(device, [1], 'f64') }, { dtype: 'f64' })).toEqual([1 / 3]);
  });

  test.each([3, 40])('takes views of %i columns, with rows of two axes', (width) => {
    const values = seeded(1).floats(5 * 2 * (width + 3));
    const [source, target] = [
      device.from(values, [5, 2, width + 3]),
      device.tensor('f32', [5, 2, width + 3]),
    ];
    rowwise(({ x }) => ({ y: [x[1], x[0].map((value) => -value)] }))(
      { x: source.columns(1, width + 1) },
      { y: target.columns(2, width + 2) },
    );
    const expected = values.map((_, index) => {
      const [line, column] = [Math.floor(index / (width + 3)), index % (width + 3)];
      return column < 2 || column >= width + 2
        ? 0
        : (line % 2 ? -1 : 1) * values[(line ^ 1) * (width + 3) + column - 1];
    });
    expectSame(target.readSync(), expected);
  });

  test.each(['u8', 'f16', 'f64'])('writes long rows of %s, but not one that faults', (dtype) => {
    const values = Array.from({ length: 300 }, (_, row) =>
      Array.from({ length: 70 }, (_, column) => (row + column) % 200),
    );
    const [wide, x] = [tensorOf(device, values), device.tensor(dtype, [300, 70])];
    cast(wide, x);
    rowwise((row) => ({ x: row.x.map((value) => value + [1][+(row.index === 260)]) }))(
      { x, index: rowIndex },
      { x },
    );
    expect(() => device.synchronizeSync()).toThrow(/ 260\)$/);
    cast(x, wide);
    expectSame(
      wide.readSync(),
      values.flatMap((row, index) => row.map((value) => value + (index !== 260))),
    );
  });

  test('swaps two long rows in place', () => {
    const [a, b] = [1, 2].map((seed) => seeded(seed).floats(100));
    const [p, q] = [device.from(a, [2, 50]), device.from(b, [2, 50])];
    rowwise((row) => ({ p: row.q, q: row.p }))({ p, q }, { p, q });
    expect([p.readSync(), q.readSync()]).toEqual([b, a]);
  });

  test('lets a single column stand for a number', () => {
    const [flags, y] = [
      tensorOf(device, [
        [0, 5],
        [1, 7],
      ]),
      device.tensor('f32', [2, 1]),
    ];
    rowwise(({ done, x }) => ({ y: done ? x + 1 : x[0] }))(
      { done: flags.columns(0, 1), x: flags.columns(1) },
      { y },
    );
    expect(read(y)).toEqual([5, 8]);
  });

  test('reads other rows through whole and rowIndex', () => {
    const squares = tensorOf(
      device,
      Array.from({ length: 300 }, (_, row) => row ** 2),
    );
    const change = ({ now, all, row, isOn }) => (isOn && row > 0 ? now - all[row - 1] : -1);
    const odd = Array.from({ length: 300 }, (_, row) => 2 * row - 1);
    expect(apply(device, change, { now: squares, all: whole(squares), row: rowIndex, isOn: true })).toEqual(
      odd,
    );
  });

  test('reads captured values once, when the kernel is made', () => {
    let offset = 1;
    const settings = { weights: [10] };
    const kernel = rowwise(({ x }) => ({ y: x * settings.weights[0] + offset }));
    [offset, settings.weights[0]] = [2, 20];
    const x = tensorOf(device, [1]);
    kernel({ x }, { y: x });
    expect(read(x)).toEqual([11]);
  });

  test('refuses tensors that do not fit together', () => {
    const [x, other, wide] = [
      device.tensor('f32', [4]),
      device.tensor('f32', [5]),
      device.tensor('f32', [1, 4097]),
    ];
    const refusals = [
      [
        () => affine({ x, scale: other }, { y: x }),
        /inputs.scale must have a shape that begins with 4.*whole\(\)/,
      ],
      [() => affine({ x, scale: whole(x) }, { y: x }), /outputs.y must not share memory with inputs.scale/],
      [() => affine({ x: other.rows(0, 4), scale: 1 }, { y: other.rows(1) }), /must not share memory/],
      [() => affine({ x: wide, scale: 1 }, {}), /at most 4096 elements/],
      [() => affine({ x: 1, scale: 1 }, {}), /needs an input or an output with rows/],
      [() => affine({ x, ...Array(100).fill(1) }, {}), /at most 100 tensors and numbers/],
      [() => affine({ x, scale: 1 }, { y: x }, { randon: 1 }), /unknown key 'randon'/],
    ];
    for (const [call, message] of refusals) {
      expect(call).toThrow(ArgumentError);
      expect(call).toThrow(message);
    }
  });

  // Row 1 has the first bad value, and row 3 another.
  const FAULTS = [
    [
      'a loop whose test hides its real limit',
      ({ i, all }) => {
        let [limit, total] = [40, 0];
        const set = (to) => {
          limit = to;
          return true;
        };
        for (let at = 0; set(i) && at < limit && set(40); at++) total += all[at];
        return total;
      },
      [3, 41, 40, 9999],
      /index is out of range/,
    ],
    ['an index past the end', ({ i }) => [1, 2, 3][i], [0, 3, 2, -1], /index is out of range/],
    ['a fractional index', ({ i }) => [1, 2, 3][i / 2], [0, 1, 2, 3], /index is out of range/],
    [
      'an index past a whole tensor',
      ({ i, all }) => all[i],
      [0, 40, 39, 2 ** 31 - 1],
      /index is out of range/,
    ],
    [
      'a write past a long array',
      ({ i }) => Array(50).fill(0).with(i, 1)[0],
      [0, 50, 49, -(2 ** 31)],
      /index is out of range/,
    ],
    [
      'an integer past 64 bits',
      ({ i }) => (i * i * i) % 7,
      [1, 2 ** 21, 2 ** 21 - 1, -(2 ** 30)],
      /integer is too large/,
    ],
    [
      'an integer past its tensor',
      ({ i }) => i + 1,
      [1, 2 ** 31 - 1, 2 ** 31 - 2, 2 ** 31 - 1],
      /integer is too large/,
    ],
    ['NaN in an integer tensor', ({ i }) => Math.sqrt(i), [1, -1, 4, -4], /integer is too large.*NaN/],
    ['an integer remainder by 0', ({ i }) => 5 % i, [1, 0, -1, 0], /integer is too large.*NaN/],
    ['a value that was never found', ({ i }) => [1, 2].find((x) => x > i) + 1, [0, 2, 1, 3], /undefined/],
    [
      'a throw',
      ({ i }) => {
        if (i < 0) throw new RangeError(`${i}`);
        return i;
      },
      [0, -1, 1, -1],
      /threw/,
    ],
    [
      'an endless loop',
      ({ i }) => {
        while (i !== 0) i -= 2;
        return 1;
      },
      [2, 1, 2 ** 21, 3],
      /loops of one row ran past their limit/,
    ],
  ];

  test.each(FAULTS)('raises a fault for %s, and leaves that row alone', (_, compute, values, message) => {
    const [y, z] = [tensorOf(device, [-9, -9, -9, -9], 'i32'), tensorOf(device, [-9, -9, -9, -9])];
    const inputs = { i: tensorOf(device, values, 'i32'), all: whole(device.tensor('f32', [40])) };
    rowwise((row) => ({ z: 1, y: compute(row) }), { name: 'risky' })(inputs, { z, y });
    const fault = (() => {
      try {
        return device.synchronizeSync();
      } catch (error) {
        return error;
      }
    })();
    expect(fault).toBeInstanceOf(DeviceFault);
    expect(fault.message).toMatch(message);
    expect(fault.message).toMatch(/^rowwise\(risky\): .* 1\)$/);
    expect(read(y).map((value) => value === -9)).toEqual([false, true, false, true]);
    expect(read(z)).toEqual([1, -9, 1, -9]);
  });

  test('names the first of many faulting rows', () => {
    const i = device.from(Int32Array.from({ length: 100_000 }, (_, row) => row));
    rowwise((row) => ({ i: [1][row.i < 777 ? 0 : 1] }))({ i }, { i });
    expect(() => device.synchronizeSync()).toThrow(/ 777\)$/);
  });
});
