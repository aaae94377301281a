// Converts between the elements of tensors and the numbers that a function computes with.
import type { DType } from '@warpline/cuda-core';
import { isWhole } from '../evaluator/arithmetic.ts';
import type { Context } from '../evaluator/context.ts';
import type { Numeric } from '../evaluator/terms.ts';
import type { Builder } from '../ir/builder.ts';
import { type Buffer, type ElementType, loadedType, type Value } from '../ir/ir.ts';
import type { TensorType } from './signature.ts';

interface Codec {
  readonly element: ElementType;
  decode(context: Context, stored: Value): Value;
  encode(context: Context, x: Numeric): Value;
}

const float = (
  element: ElementType,
  widen: (builder: Builder, stored: Value) => Value,
  narrow: typeof widen,
): Codec => ({
  element,
  decode: ({ builder, math }, stored) => math.toFloat(widen(builder, stored)),
  encode: ({ builder, math }, x) => narrow(builder, math.as(element === 'f64' ? 'f64' : 'f32', x)),
});
const asItIs = (_: Builder, value: Value): Value => value;

// To the nearest, with ties to even.
function toBf16({ op: { bitCast, add, and, shr, select, eq } }: Builder, x: Value): Value {
  const bits = bitCast(x);
  return select(eq(x, x), shr(add(add(bits, 0x7fff), and(shr(bits, 16), 1)), 16), 0x7fff);
}

/** As in a typed array, a fraction is dropped. But a value from outside `min` up to `limit` is a fault. */
const integer = (
  element: ElementType,
  min: number,
  limit: number,
  decode: Codec['decode'] = (_, stored) => stored,
): Codec => ({
  element,
  decode,
  encode(context, given) {
    const { math, builder } = context;
    const x = math.round('trunc', given);
    // An integer of 64 bits is already within the bounds that a double cannot hold exactly.
    const bound = (number: number, holds: () => boolean | Value) =>
      (isWhole(x) && !Number.isSafeInteger(number)) || holds();
    const fits = math.and(
      bound(min, () => math.compare('le', min, x)),
      bound(limit, () => math.compare('lt', x, limit)),
    );
    if (fits === false)
      context.fail('integerOverflow', 'a result does not fit in its integer tensor. Use a wider dtype');
    builder.check(fits, 'integerOverflow');
    return builder.convert(
      math.as(limit > 2 ** 31 ? 'i64' : 'i32', fits === false ? 0 : x),
      loadedType(element),
    );
  },
});

export const CODECS: Record<DType, Codec> = {
  f32: float('f32', asItIs, asItIs),
  f64: float('f64', asItIs, asItIs),
  f16: float(
    'u16',
    ({ op }, stored) => op.fromF16(stored),
    ({ op }, x) => op.toF16(x),
  ),
  bf16: float('u16', ({ op }, stored) => op.bitCast(op.shl(stored, 16)), toBf16),
  u8: integer('u8', 0, 2 ** 8),
  i32: integer('i32', -(2 ** 31), 2 ** 31),
  u32: integer('i32', 0, 2 ** 32, ({ math }, stored) => math.toUint32(stored)),
  i64: integer('i64', -(2 ** 63), 2 ** 63),
  u64: integer('i64', 0, 2 ** 63, ({ builder }, stored) => {
    builder.check(builder.op.le(0, stored), 'integerOverflow');
    return stored;
  }),
};

/** Reads and writes a tensor's elements by their index in row-major order, as they are stored. */
export class Elements {
  readonly codec: Codec;
  readonly buffer: Buffer;

  constructor(
    private readonly builder: Builder,
    readonly type: TensorType,
  ) {
    const { kind, dtype, shape, pitch, isShared, length, ...placement } = type;
    this.codec = CODECS[dtype];
    this.buffer = { space: 'buffer', element: this.codec.element, ...placement };
  }

  load(index: Value | number): Value {
    return this.builder.load(this.buffer, this.#offsetOf(index));
  }

  store(index: Value | number, stored: Value): void {
    this.builder.store(this.buffer, this.#offsetOf(index), stored);
  }

  // A view of some columns has a gap after each run of its last axis.
  #offsetOf(given: Value | number): Value {
    const { add, mul, quotient } = this.builder.op;
    const { shape, pitch } = this.type;
    const index = typeof given === 'number' ? this.builder.constant('i32', given) : given;
    const width = shape.at(-1) ?? 1;
    return shape.length < 2 || pitch === width
      ? index
      : add(index, mul(quotient(index, width), pitch - width));
  }
}

/** The last block's spare threads run the prologue and the epilogue too, but have no memory of their own. */
export function inLanesWithRows(builder: Builder, build: () => void): void {
  builder.when(builder.op.lt(builder.parameter('lane'), builder.parameter('lanes')), build);
}
