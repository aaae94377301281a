import { expectNumber, expectOptions, expectTensor, refuse, sizeOf, type Tensor } from '@warpline/cuda-core';
import type { DataSet } from './data-set.ts';
import { rowShapeOf } from './fields.ts';

/** Turns an f32 field's x into `(x - shift) × scale` on its way into a batch. NaN stays NaN. */
export interface Scaling {
  /** One value for each element of a row. Both are read when the call runs, so graphs see a change. */
  readonly shift: Tensor<'f32'>;
  /** Multiplies each element once `shift` has been subtracted. */
  readonly scale: Tensor<'f32'>;
  /** Limits the result to ±clip. */
  readonly clip?: number;
}

/** @internal */
export function expectScalings(
  label: string,
  data: DataSet,
  scalings: Readonly<Record<string, Scaling | undefined>>,
): Map<string, Required<Scaling>> {
  const checked = new Map<string, Required<Scaling>>();
  for (const [name, scaling] of Object.entries(expectOptions(label, scalings, Object.keys(data.fields)))) {
    if (scaling === undefined) continue;
    const field = data.fields[name];
    if (field.dtype !== 'f32') refuse(`${label}.${name}: the field`, 'f32', field);
    const { shift, scale, clip } = expectOptions(`${label}.${name}`, scaling, ['shift', 'scale', 'clip']);
    const vector = {
      dtype: 'f32',
      size: sizeOf(rowShapeOf(field)),
      device: data.device,
      contiguous: true,
    } as const;
    checked.set(name, {
      shift: expectTensor(`${label}.${name}.shift`, shift, vector),
      scale: expectTensor(`${label}.${name}.scale`, scale, vector),
      clip: clip === undefined ? Infinity : expectNumber(`${label}.${name}.clip`, clip, { above: 0 }),
    });
  }
  return checked;
}
