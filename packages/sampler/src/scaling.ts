import {
  expectArray,
  expectInteger,
  expectNumber,
  expectOptions,
  expectTensor,
  refuse,
  sizeOf,
  type Tensor,
} from '@warpline/cuda-core';
import type { NativeScaling } from './addon.ts';
import type { DataSet } from './data-set.ts';
import { rowShapeOf } from './fields.ts';

/** Turns an f32 or f16 field's x into the f32 `(x - shift) × scale` on its way into a batch. NaN stays NaN. */
export interface Scaling {
  /** One value for each element of an output row. Both are read when the call runs, so graphs see a change. */
  readonly shift: Tensor<'f32'>;
  /** Multiplies each element once `shift` has been subtracted. */
  readonly scale: Tensor<'f32'>;
  /** Limits the result to ±clip. */
  readonly clip?: number;
  /** For each element of an output row, the element of the field's row that it is made from. By default its own. */
  readonly columns?: readonly number[];
  /** `shift`, `scale` and `columns` hold this many sets, end to end. Window i of a batch uses set `i % variants`. */
  readonly variants?: number;
}

/** A scaling that has been checked. It has `columns` unless the whole of an f32 row is scaled in one way. */
type CheckedScaling = Omit<NativeScaling, 'columns'> & { readonly columns?: Int32Array };

const OPTIONS = ['shift', 'scale', 'clip', 'columns', 'variants'] as const;

function expectScaling(label: string, field: Tensor, scaling: Scaling): CheckedScaling {
  if (field.dtype !== 'f32' && field.dtype !== 'f16') refuse(`${label}: the field`, 'f32 or f16', field);
  const { shift, scale, clip, columns: given, variants = 1 } = expectOptions(label, scaling, OPTIONS);
  expectInteger(`${label}.variants`, variants, { min: 1, max: 2 ** 28 });
  const width = sizeOf(rowShapeOf(field));
  const chosen = given === undefined ? undefined : expectArray(`${label}.columns`, given, 'column numbers');
  for (const column of chosen ?? []) expectInteger(`${label}.columns`, column, { min: 0, max: width - 1 });
  const size = chosen?.length ?? variants * width;
  if (size === 0 || size % variants !== 0)
    refuse(`${label}.columns`, 'one or more for each variant, and as many for each', given);
  const vector = { dtype: 'f32', size, device: field.device, contiguous: true } as const;
  const isPlain = chosen === undefined && variants === 1 && field.dtype === 'f32';
  return {
    shift: expectTensor(`${label}.shift`, shift, vector),
    scale: expectTensor(`${label}.scale`, scale, vector),
    clip: clip === undefined ? Infinity : expectNumber(`${label}.clip`, clip, { above: 0 }),
    columns: isPlain ? undefined : new Int32Array(size).map((_, at) => chosen?.[at] ?? at % width),
    variants,
  };
}

/** @internal */
export function expectScalings(
  label: string,
  data: DataSet,
  scalings: Readonly<Record<string, Scaling | undefined>>,
): [name: string, scaling: CheckedScaling][] {
  return Object.entries(expectOptions(label, scalings, Object.keys(data.fields))).flatMap(
    ([name, scaling]) =>
      scaling === undefined ? [] : [[name, expectScaling(`${label}.${name}`, data.fields[name], scaling)]],
  );
}
