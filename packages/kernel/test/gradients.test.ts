import { openDevice, Random, sizeOf } from '@warpline/cuda-core';
import { CompileError, rowLoss, rowwise, stopGradient, whole } from '@warpline/kernel';
import { describeDevices, describeRuns, expectClose, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { assembleEveryProgram } from './support/assembler.ts';
import { read, rowsOf, tensorOf } from './support/run.ts';

assembleEveryProgram();

const sum = (values) => values.reduce((a, b) => a + b, 0);
const SMOOTH =
  'abs sqrt cbrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh atanh floor round'
    .split(' ')
    .map((name) => Math[name]);

// x and z lie between 0.1 and 0.9. `short` and `table` are whole, so their gradients are sums over the rows.
const SHAPES = { x: [], z: [], v: [3], long: [40], short: [3], table: [20, 3] };
const isWhole = (name) => name === 'short' || name === 'table';
const FUNCTIONS = {
  'every function of Math': ({ x, z }) => [
    ...SMOOTH.map((f) => f(x)),
    Math.acosh(1 + x),
    Math.atan2(x, -z),
    Math.hypot(x, z, 1),
    x ** z,
    (-x) ** 5,
    2 ** x,
    (5 * x) % z,
    x / z,
    Math.min(x, z),
    Math.max(x, z),
  ],
  'branches and early returns': ({ x, z, v }) => {
    if (x > 0.7) return [x * z, 0];
    for (const e of v) if (e > z) x *= e;
    return [x, z > 0.5 ? v[0] ** 2 : v[Math.floor(z * 6)]];
  },
  'a softmax over a long row': ({ long, x }) => {
    const weights = long.map((e) => Math.exp(e / x));
    const total = sum(weights);
    return weights.map((e) => e / total);
  },
  'nested loops that stop early and overwrite an array': ({ long, x, z }) => {
    const cells = long;
    for (let pass = 0; pass < 35; pass++) {
      if (pass > 20 * x) break;
      for (let at = 1; at < Math.min(Math.max((60 * z) | 0, 0), 35); at += 1)
        cells[at] = z * cells[at] + 0.5 * cells[at - 1] * x;
    }
    return [cells[1], cells[20], cells[34]];
  },
  'a while loop that needs no saved values': ({ x, z }) => {
    let total = 0;
    while (total < 3) total += x + z;
    return [total];
  },
  'whole tensors': ({ x, v, short, table }) => {
    const row = table[Math.floor(x * 20)];
    return [sum(v.map((e, at) => e * short[at] * row[at])), sum(table.map(([first]) => first ** 2)) * x];
  },
};

describeDevices('gradients', (device) => {
  test.each(Object.entries(FUNCTIONS))('agree with finite differences for %s', (_, compute) => {
    const [rows, random] = [300, seeded(2)];
    const shapeOf = (name) => (isWhole(name) ? SHAPES[name] : [rows, ...SHAPES[name]]);
    const each = (make) => Object.fromEntries(Object.keys(SHAPES).map((name) => [name, make(name)]));
    const draw = (name) => Float64Array.from(random.floats(sizeOf(shapeOf(name)), 0.1, 0.9));
    const values = each(draw);
    const outputsAt = (point) => {
      const nested = each((name) => rowsOf(point[name], shapeOf(name).slice(1)));
      return nested.x.flatMap((_, row) =>
        compute(each((name) => (isWhole(name) ? nested[name] : nested[name][row]))),
      );
    };
    const weights = Float64Array.from(random.floats(outputsAt(values).length));

    const tensors = each((name) => device.from(values[name], shapeOf(name)));
    const gradients = each((name) => device.from(draw(name), shapeOf(name)));
    rowwise((row) => ({ y: compute(row) })).backward(
      each((name) => (isWhole(name) ? whole(tensors[name]) : tensors[name])),
      { y: device.from(weights, [rows, weights.length / rows]) },
      gradients,
    );
    for (const name of Object.keys(SHAPES)) {
      const [direction, step] = [draw(name), 1e-7];
      const [after, before] = [step, -step].map((size) =>
        outputsAt({ ...values, [name]: values[name].map((value, at) => value + size * direction[at]) }),
      );
      const slope = sum(weights.map((weight, at) => (weight * (after[at] - before[at])) / (2 * step)));
      expectClose(
        [sum(gradients[name].readSync().map((gradient, at) => gradient * direction[at]))],
        [slope],
        { relative: 1e-5, absolute: 1e-5 },
      );
    }
  });

  function slopes(compute, values) {
    const [x, gradient] = [tensorOf(device, values), tensorOf(device, values)];
    rowwise((row) => ({ y: compute(row.x) })).backward(
      { x },
      {
        y: tensorOf(
          device,
          values.map(() => 1),
        ),
      },
      { x: gradient },
    );
    return read(gradient);
  }

  test('get nothing from a value that is not used, even if it is NaN', () => {
    expect(slopes((x) => (x > 0 ? Math.sqrt(x) : 3 * x), [-4, 0, 4])).toEqual([3, 3, 0.25]);
    expect(slopes((x) => [3 * x, Math.sqrt(x)][+(x > 0)], [-4, 0, 4])).toEqual([3, 3, 0.25]);
    expect(slopes((x) => Math.max(Math.log(x), 0), [0, 4])).toEqual([0, 0.25]);
    expect(slopes((x) => Math.sqrt(Math.max(x, 0)), [-1])).toEqual([0]);
  });

  test('split a tie evenly, which gives the stable cross-entropy its true slope at 0', () => {
    expect(slopes((x) => Math.max(x, 0) - x + Math.log1p(Math.exp(-Math.abs(x))), [0])).toEqual([-0.5]);
  });

  test('pass through a loop over fractions, which runs as often in f32 as in JavaScript', () => {
    const repeated = (limit, step) => (x) => {
      let total = 0;
      for (let t = 0; t < limit; t += step) total += x * x;
      return total / 2;
    };
    expect([...slopes(repeated(1, 0.01), [1]), ...slopes(repeated(10, 0.1), [1])]).toEqual([100, 101]);
  });

  test('stop at stopGradient', () => {
    expect(slopes((x) => x * stopGradient({ all: [x] }).all[0], [3])).toEqual([3]);
  });

  test('are refused through a loop with no bound, unless its result is stopped', () => {
    function halvings(x) {
      let y = x;
      while (y > 1) y = Math.sqrt(y) / 2;
      return y;
    }
    expect(() => slopes(halvings, [4])).toThrow(CompileError);
    expect(() => slopes(halvings, [4])).toThrow(/fixed bound.*\n.*in halvings.*\n +while \(y > 1\)/);
    expect(slopes((x) => x * stopGradient(halvings(x)), [4])).toEqual([1]);
  });

  test('are refused once the forward call has overwritten its input', () => {
    const [square, x, other] = [
      rowwise((row) => ({ y: row.x ** 2 })),
      tensorOf(device, [3]),
      tensorOf(device, [1]),
    ];
    square({ x }, { y: x });
    expect(() => square.backward({ x }, { y: other }, { x: other })).toThrow(/overwrote inputs.x/);
  });

  test('have the same bits as on one CPU thread, with their sums', () => {
    const loss = rowLoss(({ x, gain, table }) => Math.tanh(gain * x) * table[Math.floor(Math.abs(x) * 50)]);
    const on = (where, rows, withTable) => {
      const [x, gain, table] = [
        where.from(seeded(1).floats(rows)),
        tensorOf(where, 0.7),
        where.from(seeded(2).floats(50)),
      ];
      const [total, gradients] = [
        where.tensor('f32', []),
        {
          x: where.tensor('f32', [rows]),
          gain: where.tensor('f32', []),
          table: withTable ? where.tensor('f32', [50]) : undefined,
        },
      ];
      loss({ x, gain, table: whole(table) }, { loss: total, gradients });
      return [total, ...Object.values(gradients)].flatMap((tensor) => (tensor ? read(tensor) : []));
    };
    using cpu = openDevice('cpu', { threads: 1 });
    for (const [rows, withTable] of [
      [200, false],
      [300_000, false],
      [9000, true],
    ])
      expectSame(on(device, rows, withTable), on(cpu, rows, withTable));
  });
});

const squaredError = ({ prediction, target, weight }) => ({
  loss: weight * (prediction - target) ** 2,
  error: prediction - target,
});

describeRuns(
  'rowLoss',
  (device, run) => {
    test.each([0, 1, 256, 1000, 2 ** 18 + 5])(
      'gives the mean of %i rows, its gradient, and other values',
      (rows) => {
        const [predictions, targets] = [1, 2].map((seed) => seeded(seed).floats(rows));
        const inputs = {
          prediction: device.from(predictions, [rows, 1]),
          target: device.from(targets),
          weight: tensorOf(device, 3),
        };
        const [loss, error] = [tensorOf(device, 9), device.tensor('f32', [rows])];
        const gradients = { prediction: device.tensor('f32', [rows, 1]), weight: tensorOf(device, 9) };
        run(() => rowLoss(squaredError)(inputs, { loss, error, gradients }), 2);
        const errors = predictions.map((value, row) => value - targets[row]);
        const mean = sum(errors.map((value) => value ** 2)) / Math.max(rows, 1);
        expectClose([...read(loss), ...read(gradients.weight)], [3 * mean, mean]);
        expectSame(error.readSync(), errors);
        expectClose(
          gradients.prediction.readSync(),
          errors.map((value) => (6 * value) / rows),
          { absolute: 0 },
        );
      },
    );

    test('sums on request, and takes a bare number', () => {
      const [x, loss, gradient] = [
        tensorOf(device, [1, 2, 3], 'f64'),
        device.tensor('f64', [1]),
        device.tensor('f32', [3]),
      ];
      run(() =>
        rowLoss((row) => row.x ** 3, { reduction: 'sum' })({ x }, { loss, gradients: { x: gradient } }),
      );
      expect([...read(loss), ...read(gradient)]).toEqual([36, 3, 12, 27]);
    });

    test("repeats the forward call's draws, whatever has used the generator since", () => {
      const sample = rowwise(({ mean, deviation }, random) => ({ action: random.normal(mean, deviation) }));
      const random = new Random(device, 1);
      const [mean, otherMean, action, otherAction, gradient] = Array.from({ length: 5 }, () =>
        device.tensor('f32', [300]),
      );
      const ones = tensorOf(device, Array(300).fill(1));
      run(() => {
        sample({ mean, deviation: ones }, { action }, { random });
        sample({ mean: otherMean, deviation: ones }, { action: otherAction }, { random });
        random.normal(otherAction);
        sample.backward({ mean, deviation: ones }, { action: ones }, { deviation: gradient }, { random });
      }, 3);
      expectSame(gradient.readSync(), action.readSync());
      expect(read(random.counter)[1]).toBe(9n);
      expect(() =>
        sample.backward({ mean: action, deviation: ones }, { action: ones }, { mean }, { random }),
      ).toThrow(/no draws to repeat/);
    });
  },
  { portable: true },
);
