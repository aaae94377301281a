// The math library against JavaScript's, which computes in double precision to about one unit in the last
// place.
import { openDevice } from '@warpline/cuda-core';
import { describeDevices, expectSame, seeded } from '@warpline/testing';
import { afterAll, expect, test } from 'vitest';
import { assembleEveryProgram } from './support/assembler.ts';
import { apply, tensorOf } from './support/run.ts';

assembleEveryProgram();

const SAMPLES = Number(process.env.WARPLINE_MATH_SAMPLES ?? 20_000);
const NAMES =
  'sqrt cbrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh round atan2 hypot pow'.split(
    ' ',
  );
const FUNCTIONS = {
  ...Object.fromEntries(NAMES.map((name) => [name, Math[name]])),
  '%': (a, b) => a % b,
  min: Math.min,
  max: Math.max,
};
const EXACT = ['sqrt', 'round', '%', 'min', 'max'];

const FORMATS = {
  f32: { Floats: Float32Array, precision: 24, minExponent: -126, referenceError: 0 },
  f64: { Floats: Float64Array, precision: 53, minExponent: -1022, referenceError: 1 },
};
const SPECIAL = [
  0,
  0.5,
  1,
  2,
  3,
  1 / 3,
  2 ** -149,
  2 ** -1074,
  2 ** -126,
  88.7,
  103,
  709.7,
  710.4,
  745,
  3.4e38,
  1.7e308,
  Infinity,
  NaN,
].flatMap((x) => [x, -x]);
// The floats that lie closest to a multiple of π/2.
const HARDEST_ANGLES = [16_367_173 * 2 ** 72, 6_381_956_970_095_103 * 2 ** 797, Math.PI, Math.PI / 2, 355];

/** Every pair of special values, then any bit pattern, moderate sizes, and the surroundings of 1 and of k π/2. */
function samples({ Floats }, operand) {
  const random = seeded(operand);
  const patterns = new Floats(
    Uint32Array.from({ length: (SAMPLES * Floats.BYTES_PER_ELEMENT) / 4 }, () => random.below(2 ** 32))
      .buffer,
  );
  const signed = () => 2 * (random.uniform() + random.uniform() * 2 ** -32) - 1;
  const kinds = [
    (index) => patterns[index],
    () => 2 * signed(),
    () => signed() * 2 ** (10 * random.uniform()),
    () => signed() * 2 ** (40 * random.uniform()),
    () => 1 + signed() ** 9,
    () => (Math.PI / 2) * Math.floor(2 ** (30 * random.uniform())),
  ];
  const special = SPECIAL.flatMap((a) => SPECIAL.map((b) => (operand === 0 ? a : b)));
  return Floats.from([
    ...special,
    ...HARDEST_ANGLES,
    ...Array.from(patterns, (_, index) => kinds[random.below(kinds.length)](index)),
  ]);
}

function unitsInLastPlace(found, wanted, { Floats, precision, minExponent }) {
  const [rounded] = Floats.of(wanted);
  if (Object.is(found, rounded) && (!Number.isFinite(found) || found === 0)) return 0;
  if (wanted === 0 || !Number.isFinite(found - rounded)) return Infinity;
  return (
    Math.abs(found - wanted) /
    2 ** (Math.max(Math.floor(Math.log2(Math.abs(wanted))), minExponent) - precision + 1)
  );
}

const cpu = openDevice('cpu');
afterAll(() => cpu.dispose());

describeDevices('Math', (device) => {
  for (const [dtype, format] of Object.entries(FORMATS)) {
    const [a, b] = [samples(format, 0), samples(format, 1)];
    test.each(Object.entries(FUNCTIONS))(
      `%s is within 2 units in the last place in ${dtype}`,
      (name, compute) => {
        const on = (where) =>
          apply(
            where,
            (row) => compute(row.a, row.b),
            { a: tensorOf(where, a, dtype), b: tensorOf(where, b, dtype) },
            { dtype },
          );
        const found = on(device);
        const errors = found.map((y, index) => unitsInLastPlace(y, compute(a[index], b[index]), format));
        const worst = errors.reduce((chosen, error, index) => (error > errors[chosen] ? index : chosen), 0);
        const bound = EXACT.includes(name) ? 0.5 : 2 + format.referenceError;
        expect(errors[worst], `${name}(${a[worst]}, ${b[worst]}) = ${found[worst]}`).toBeLessThanOrEqual(
          bound,
        );
        if (device.kind === 'cuda') expect(found).toEqual(on(cpu));
      },
    );

    test(`results that ${dtype} can hold are exact`, () => {
      const n = tensorOf(device, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10], dtype);
      const exact = ({ n }) => [
        2 ** n,
        3 ** n,
        10 ** n,
        Math.log2(2 ** n),
        Math.log10(10 ** n),
        Math.cbrt(n * n * n),
        Math.hypot(3 * n, 4 * n),
      ];
      const expected = Array.from({ length: 11 }, (_, n) => [
        2 ** n,
        3 ** n,
        Number(`1e${n}`),
        n,
        n,
        n,
        5 * n,
      ]);
      expectSame(apply(device, exact, { n }, { dtype, shape: [7] }), expected.flat());
    });
  }
});
