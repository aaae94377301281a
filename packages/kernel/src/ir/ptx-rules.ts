// The forms that the operations' PTX rules take. A rule gives either a mnemonic, which is followed by the
// result and the operands in order, or a template in which `$0` is the result and `$1` the first operand.
import { bytesOf, isFloat, isInteger, type Type } from './ir.ts';

export type PtxRule = (type: Type) => string;

/** PTX's name for a type. */
export const ptxType = (type: Type): string => (type === 'bool' ? 'pred' : type.replace('i', 's'));

export function typed(mnemonic: string): PtxRule {
  return (type) => `${mnemonic}.${ptxType(type)}`;
}

export function bitwise(mnemonic: string): PtxRule {
  return (type) => `${mnemonic}.${type === 'bool' ? 'pred' : `b${8 * bytesOf(type)}`}`;
}

/** An explicit rounding mode stops the assembler from fusing a product with a sum. */
export function rounded(mnemonic: string, forIntegers: string = mnemonic): PtxRule {
  return (type) => (isFloat(type) ? `${mnemonic}.rn.${type}` : `${forIntegers}.${ptxType(type)}`);
}

export function roundedToWhole(mode: string): PtxRule {
  return (type) => `cvt.${mode}.${type}.${type}`;
}

export function convertedTo(to: Type): PtxRule {
  return (from) => {
    const isRounded = isInteger(from) || bytesOf(from) > bytesOf(to);
    if (isFloat(to)) return `cvt${isRounded ? '.rn' : ''}.${to}.${ptxType(from)}`;
    return `cvt${isFloat(from) ? '.rzi' : ''}.${ptxType(to)}.${ptxType(from)}`;
  };
}

/** PTX takes the count of a shift in 32 bits. */
export function shift(rule: PtxRule): PtxRule {
  return (type) =>
    type === 'i32' ? rule(type) : `{ .reg .b32 count; cvt.u32.u64 count, $2; ${rule(type)} $0, $1, count; }`;
}

/**
 * For sm_90, CUDA 13.0 fuses max(max(a, -b), c) into one instruction and loses the minus sign, whether it is
 * written with max or with selects. It cannot fuse across an operation with a zero that it does not know to
 * be zero.
 */
export function withoutFusing(type: Type, template: string): string {
  return type === 'i32' ? `${template} xor.b32 $0, $0, %zero;` : template;
}

/** PTX's plain min and max ignore a NaN operand, but JavaScript's return it. */
export function extremeOfFloats(mnemonic: string, type: Type, [result, a, b]: readonly string[]): string {
  const all = `${type} ${result}, ${a}, ${b};`;
  return `{ .reg .pred nan; setp.nan.${type} nan, ${a}, ${b}; ${mnemonic}.${all} @nan add.rn.${all} }`;
}

export function extreme(mnemonic: string): PtxRule {
  return (type) => {
    if (isInteger(type)) return withoutFusing(type, `${mnemonic}.${ptxType(type)} $0, $1, $2;`);
    return type === 'f32' ? `${mnemonic}.NaN.f32` : extremeOfFloats(mnemonic, type, ['$0', '$1', '$2']);
  };
}
