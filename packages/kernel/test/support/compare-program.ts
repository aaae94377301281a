// Runs one random program as JavaScript and as a kernel, and throws unless they give the same bits.
import { DeviceFault, fill, type Graph } from '@warpline/cuda-core';
import { rowwise } from '@warpline/kernel';
import { seeded } from '@warpline/testing/bench';
import { LONG, randomProgram, SHORT } from './random-program.ts';
import { read, rowsOf, tensorOf } from './run.ts';

const ROWS = 24;
const OUTPUTS = 5;
const UNWRITTEN = 77;
const ODD_VALUES = [0, -0, 1, Infinity, NaN, 1e-40, -3e38];
const OUR_FUNCTIONS =
  'exp log sin cos tanh expm1 log1p tan asin acos atan sinh cosh asinh acosh atanh cbrt log2 log10 pow atan2 hypot'.split(
    ' ',
  );

/**
 * `Math`, with the kernels' functions wherever libraries round differently. Those are tested on their own.
 */
export function kernelMath(cpu, dtype) {
  const [a, b, y] = [0, 1, 2].map(() => cpu.pinned(dtype, [1]));
  const ours = OUR_FUNCTIONS.map((name) => {
    const compute = Math[name];
    let graph: Graph | undefined;
    const call = (first, second = 0) => {
      graph ??= cpu.capture(() => rowwise((row) => ({ y: compute(row.a, row.b) }))({ a, b }, { y }));
      [a.array[0], b.array[0]] = [first, second];
      graph.launch();
      cpu.synchronizeSync();
      return y.array[0];
    };
    return [name, call];
  });
  const sqrt = (x) => (dtype === 'f32' ? Math.fround(Math.sqrt(x)) : Math.sqrt(x));
  return Object.assign(Object.create(Math), Object.fromEntries(ours), { sqrt });
}

function randomRows(seed, round) {
  const random = seeded(seed);
  const float = () =>
    round(random.below(25) === 0 ? ODD_VALUES[random.below(ODD_VALUES.length)] : random.normal());
  const finite = (length) => Array.from({ length }, () => round(random.normal()));
  return Array.from({ length: ROWS }, () => ({
    x: float(),
    y: float(),
    i: random.below(8),
    k: random.below(2 ** 32) - 2 ** 31,
    v: finite(SHORT),
    w: finite(LONG),
  }));
}

function expectBits(what, actual, expected) {
  const index = expected.findIndex((value, at) => !Object.is(value, actual[at]));
  if (index >= 0) throw new Error(`${what}: element ${index} is ${actual[index]}, not ${expected[index]}`);
}

/** Returns the row that raised a fault, or -1. */
function faultingRow(device) {
  try {
    device.synchronizeSync();
    return -1;
  } catch (error) {
    if (error instanceof DeviceFault && /threw/.test(error.message))
      return Number(error.message.match(/(\d+)\)$/)[1]);
    throw error;
  }
}

function runOn(device, kernel, rows, dtype, weights) {
  const column = (name) =>
    tensorOf(
      device,
      rows.map((row) => row[name]),
      /^[ik]$/.test(name) ? 'i32' : dtype,
    );
  const inputs = Object.fromEntries(Object.keys(rows[0]).map((name) => [name, column(name)]));
  const [out, count] = [device.tensor(dtype, [ROWS, OUTPUTS]), device.tensor('i32', [ROWS])];
  for (const output of [out, count]) fill(output, UNWRITTEN);
  kernel(inputs, { out, count });
  const result = { fault: faultingRow(device), out: read(out), count: read(count) };
  if (!weights) return result;
  const gradients = Object.fromEntries(
    ['x', 'y', 'v', 'w'].map((name) => [name, device.tensor(dtype, inputs[name].shape)]),
  );
  try {
    kernel.backward(
      inputs,
      {
        out: tensorOf(
          device,
          rows.map(() => weights),
          dtype,
        ),
      },
      gradients,
    );
  } catch (error) {
    // About one program in ten thousand nests loops so deeply that it passes the limit on saved values.
    if (/saves values from up to/.test(error.message)) return result;
    throw error;
  }
  faultingRow(device);
  return {
    ...result,
    gradients: Object.fromEntries(
      Object.entries(gradients).map(([name, tensor]) => [name, rowsOf(read(tensor), tensor.shape.slice(1))]),
    ),
  };
}

/**
 * Compares the gradient along a random direction with finite differences. Returns on how many rows it could.
 */
function checkGradients(seed, oracleWith, rows, weights, gradients) {
  let [largest, smallest] = [0, 1];
  const oracle = oracleWith(Math, (value) => {
    largest = Math.max(largest, Math.abs(value));
    smallest = Math.min(smallest, Math.abs(value) || 1);
    return value;
  });
  const random = seeded(seed);
  const flat = (row) => [row.x, row.y, ...row.v, ...row.w];
  const checked = rows.filter((row, index) => {
    const direction = flat(row).map(() => random.normal());
    const at = (step) => {
      const [x, y, ...rest] = flat(row).map((value, place) => value + step * direction[place]);
      const out = oracle({ ...row, x, y, v: rest.slice(0, SHORT), w: rest.slice(SHORT) })?.out ?? [NaN];
      return out.reduce((sum, value, place) => sum + weights[place] * value, 0);
    };
    // Differences mean nothing near a jump or a kink, where those on either side and of two sizes disagree.
    // Nor do they if a step is lost in rounding, beside a large value on the way, or strides over detail in a tiny one.
    [largest, smallest] = [0, 1];
    const center = at(0);
    const slopes = [1e-6, -1e-6, 1e-7].map((step) => (at(step) - center) / step);
    const [slope, tolerance] = [(slopes[0] + slopes[1]) / 2, 1e-4 * (1 + Math.abs(slopes[0]))];
    const isOrdinary =
      largest < 1e4 &&
      smallest > 1e-12 &&
      Math.abs(center) < 1e4 &&
      Math.abs(slope) < 1e4 &&
      [row.x, row.y].every((value) => !ODD_VALUES.includes(value));
    if (!isOrdinary || !slopes.every((each) => Math.abs(each - slope) < tolerance)) return false;
    const gradient = flat(
      Object.fromEntries(Object.entries(gradients).map(([name, values]) => [name, values[index]])),
    );
    const found = gradient.reduce((sum, value, place) => sum + value * direction[place], 0);
    // Such as that of sqrt(x - x), which is infinity minus infinity.
    if (!Number.isFinite(found)) return false;
    if (Math.abs(found - slope) > 3 * tolerance)
      throw new Error(`row ${index}: the gradient gives ${found}, and finite differences ${slope}`);
    return true;
  });
  return checked.length;
}

/**
 * Every fourth program is in f64, and has its gradient checked too. `maths` has a `kernelMath` for each
 * precision. Returns on how many rows the gradient was compared with finite differences.
 */
export function compareProgram(seed, devices, maths) {
  const isDifferentiable = seed % 4 === 0;
  const [dtype, round] = isDifferentiable ? ['f64', (x) => x] : ['f32', Math.fround];
  const text = randomProgram(seed, { isDifferentiable });
  const source = text.replaceAll('«', '(').replaceAll('»', ')');
  const oracleWith = (math, onRounding) => {
    const compute = new Function(
      'round',
      'Math',
      `return ${text.replaceAll('«', 'round(').replaceAll('»', ')')}`,
    )(onRounding, math);
    return (row) => {
      try {
        return compute({ ...row, v: [...row.v] });
      } catch (error) {
        if (error.message) throw error;
        return undefined;
      }
    };
  };

  try {
    const rows = randomRows(seed, round);
    const expected = rows.map(oracleWith(maths[dtype], round));
    const kernel = rowwise(new Function(`return ${source}`)());
    const weights = isDifferentiable ? [1, -0.5, 0.25, 2, -1] : undefined;
    const results = devices.map((device) => runOn(device, kernel, rows, dtype, weights));
    for (const [index, { fault, out, count, gradients }] of results.entries()) {
      const where = devices[index].id;
      expectBits(`${where}, the faulting row`, [fault], [expected.indexOf(undefined)]);
      expectBits(
        `${where}, out`,
        out,
        expected.flatMap((result) => result?.out ?? Array(OUTPUTS).fill(UNWRITTEN)),
      );
      expectBits(
        `${where}, count`,
        count,
        expected.map((result) => (result?.count ?? UNWRITTEN) + 0),
      );
      if (gradients)
        expectBits(
          `${where}, gradients`,
          Object.values(gradients).flat(2),
          Object.values(results[0].gradients).flat(2),
        );
    }
    return results[0].gradients ? checkGradients(seed, oracleWith, rows, weights, results[0].gradients) : 0;
  } catch (cause) {
    throw new Error(`Program ${seed}: ${cause.message}\n${source}`, { cause });
  }
}
