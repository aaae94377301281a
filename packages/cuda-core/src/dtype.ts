/** The typed array that holds each dtype on the host. 16-bit floats travel as their bits. */
export interface ArrayOfDType {
  /** Single precision. */
  f32: Float32Array;
  /** Double precision. */
  f64: Float64Array;
  /** The bits of bfloat16: the range of f32, with 8 bits of precision. */
  bf16: Uint16Array;
  /** The bits of IEEE half precision. */
  f16: Uint16Array;
  /** Signed, 32 bits. */
  i32: Int32Array;
  /** Unsigned, 32 bits. */
  u32: Uint32Array;
  /** Signed, 64 bits, as bigints. */
  i64: BigInt64Array;
  /** Unsigned, 64 bits, as bigints. */
  u64: BigUint64Array;
  /** Bytes, flags and pixels. */
  u8: Uint8Array;
}

/** An element type. */
export type DType = keyof ArrayOfDType;

/** The typed array of a dtype. */
export type TypedArray<D extends DType = DType> = ArrayOfDType[D];

/** The dtype of a typed array. */
export type DTypeOf<A> = { [D in DType]: A extends ArrayOfDType[D] ? D : never }[Exclude<
  DType,
  'bf16' | 'f16'
>];

interface ArrayClass<A> {
  new (length: number): A;
  new (memory: ArrayBufferLike, byteOffset?: number, length?: number): A;
  readonly BYTES_PER_ELEMENT: number;
  readonly name: string;
}

// In the order of wl_dtype.
const ARRAY_CLASSES: { readonly [D in DType]: ArrayClass<TypedArray<D>> } = {
  f32: Float32Array,
  f64: Float64Array,
  bf16: Uint16Array,
  f16: Uint16Array,
  i32: Int32Array,
  u32: Uint32Array,
  i64: BigInt64Array,
  u64: BigUint64Array,
  u8: Uint8Array,
};

/** Every dtype. */
export const DTYPES = Object.freeze(Object.keys(ARRAY_CLASSES)) as readonly DType[];

/** The typed array class of a dtype. */
export function arrayClassOf<D extends DType>(dtype: D): ArrayClass<TypedArray<D>> {
  return ARRAY_CLASSES[dtype];
}

/** The size of one element. */
export function bytesPerElement(dtype: DType): number {
  return ARRAY_CLASSES[dtype].BYTES_PER_ELEMENT;
}

/** The number of elements in a shape. */
export function sizeOf(shape: readonly number[]): number {
  return shape.reduce((size, length) => size * length, 1);
}
