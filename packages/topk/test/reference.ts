import type { Device, DType, Tensor } from '@warpline/cuda-core';
import { expectSame, type Run, type TestRandom } from '@warpline/testing';
import { topk } from '@warpline/topk';

/** The columns of a row, best first, by a stable sort. */
export function ranked(row: ArrayLike<number>): number[] {
  const columns = Array.from(row, (_, column) => column);
  const numbers = columns.filter((column) => !Number.isNaN(row[column]));
  numbers.sort((a, b) => (row[a] === row[b] ? 0 : row[a] > row[b] ? -1 : 1));
  return numbers.concat(columns.filter((column) => Number.isNaN(row[column])));
}

const fromBits = (bits: Uint32Array) => new Float32Array(bits.buffer);

// Both zeros, infinities, the largest and smallest floats, and quiet and signalling NaNs of both signs.
const SPECIAL_BITS = [0, 0x7f800000, 0x7f7fffff, 1, 0x7fc00000, 0x7f800001, 0x7fffffff, 0x3f800000];

/** Ways to fill scores, most of them heavy in ties. */
export const inputs: Record<string, (random: TestRandom, count: number) => Float32Array> = {
  normal: (random, count) => new Float32Array(count).map(() => random.normal()),
  'half zeros': (random, count) => random.floats(count).map((score) => Math.max(score, 0)),
  'five values': (random, count) => Float32Array.from(random.integers(count, 5), (value) => value - 2),
  'all equal': (random, count) => new Float32Array(count).fill(random.normal()),
  'mostly NaN': (random, count) => random.floats(count).map((score) => (score > 0.98 ? score : NaN)),
  ascending: (_, count) => new Float32Array(count).map((_, index) => index >> 1),
  waves: (_, count) => new Float32Array(count).map((_, index) => Math.round(50 * Math.sin(index / 9))),
  neighbours: (random, count) => fromBits(new Uint32Array(count).map(() => 0x3f7fff00 + random.below(600))),
  special: (random, count) =>
    fromBits(new Uint32Array(count).map(() => SPECIAL_BITS[random.below(8)] | (random.below(2) << 31))),
  'any bits': (random, count) => fromBits(new Uint32Array(count).map(() => random.below(2 ** 32))),
};

export interface Case {
  data: Float32Array;
  rows: number;
  k: number;
  sorted?: boolean;
  wanted?: readonly ('mask' | 'indices' | 'values')[];
  /** Spare columns on each side of every tensor, which must stay as they are. */
  margin?: number;
}

const UNTOUCHED = 77;

/** Runs topk, and compares every output with the stable sort's, bit for bit. */
export function expectTopK(device: Device, run: Run, testCase: Case) {
  const { data, rows, k, sorted = false, wanted = ['mask', 'indices', 'values'], margin = 0 } = testCase;
  const cols = data.length / rows;
  const wholes: Tensor[] = [];
  function framed<D extends DType>(dtype: D, width: number) {
    const whole = device.tensor(dtype, [rows, width + 2 * margin]);
    whole.write(whole.readSync().fill(UNTOUCHED as never));
    wholes.push(whole);
    return whole.columns(margin, margin + width);
  }
  const scores = framed('f32', cols);
  scores.write(data);
  const outputs = { mask: framed('u8', cols), indices: framed('i32', k), values: framed('f32', k) };
  run(() => topk(scores, k, { ...Object.fromEntries(wanted.map((name) => [name, outputs[name]])), sorted }));

  const bits = new Uint32Array(data.buffer);
  const expected = { mask: new Uint8Array(data.length), indices: [] as number[], values: [] as number[] };
  for (let row = 0; row < rows; row++) {
    const winners = ranked(data.subarray(row * cols, (row + 1) * cols)).slice(0, k);
    for (const column of sorted ? winners : winners.sort((a, b) => a - b)) {
      expected.mask[row * cols + column] = 1;
      expected.indices.push(column);
      expected.values.push(bits[row * cols + column]);
    }
  }
  const comparable = { ...outputs, values: outputs.values.reinterpret('u32') };
  for (const name of wanted) expectSame(comparable[name].readSync(), expected[name]);
  for (const whole of wholes) {
    for (const side of [whole.columns(0, margin), whole.columns(whole.shape[1] - margin)]) {
      expectSame(side.readSync() as ArrayLike<number>, new Array(side.size).fill(UNTOUCHED));
    }
    whole.dispose();
  }
}
