import type { Constant } from '../ir/ir.ts';

const scratch = new DataView(new ArrayBuffer(8));

/** A float's bit pattern, or an integer's value. */
export function bitsOf({ type, value }: Pick<Constant, 'type' | 'value'>): bigint {
  if (type === 'f32') {
    scratch.setFloat32(0, value);
    return BigInt(scratch.getUint32(0));
  }
  if (type !== 'f64') return BigInt(value);
  scratch.setFloat64(0, value);
  return scratch.getBigUint64(0);
}
