type NumberArray = Float32Array | Float64Array | Int32Array | Int8Array | BigInt64Array;

/** Typed arrays of one kind, end to end. */
export function joinArrays<Joined extends NumberArray>(
  Kind: new (length: number) => Joined,
  parts: readonly Joined[],
): Joined {
  if (parts.length === 1) return parts[0];
  const joined = new Kind(parts.reduce((length, part) => length + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    joined.set(part as never, offset);
    offset += part.length;
  }
  return joined;
}

/** One field of several records, end to end. */
export function joinField<Field extends string, Item extends Record<Field, NumberArray>>(
  Kind: new (length: number) => Item[Field],
  records: readonly Item[],
  field: Field,
): Item[Field] {
  const parts = records.map((record) => record[field]);
  return joinArrays(Kind, parts);
}
