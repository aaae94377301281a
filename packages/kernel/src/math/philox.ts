// Philox4x32-10, as in the core's philox.h. All words are i32.
import type { Builder } from '../ir/builder.ts';
import type { Value } from '../ir/ir.ts';

const MULTIPLIERS = [0xd2511f53 | 0, 0xcd9e8d57 | 0];
const KEY_STEPS = [0x9e3779b9 | 0, 0xbb67ae85 | 0];

/** Four random words, from a counter of four words and a key of two. */
export function philox({ op: { mul, mulHigh, xor, add } }: Builder, counter: Value[], key: Value[]): Value[] {
  let [a, b, c, d] = counter;
  for (let round = 0; round < 10; round++) {
    const [low, high] = key.map((word, index) => add(word, Math.imul(KEY_STEPS[index], round)));
    [a, b, c, d] = [
      xor(xor(mulHigh(c, MULTIPLIERS[1]), b), low),
      mul(c, MULTIPLIERS[1]),
      xor(xor(mulHigh(a, MULTIPLIERS[0]), d), high),
      mul(a, MULTIPLIERS[0]),
    ];
  }
  return [a, b, c, d];
}
