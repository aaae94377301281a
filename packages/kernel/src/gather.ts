import { expectBoolean, expectOptions, expectTensor, refuse, sizeOf, type Tensor } from '@warpline/cuda-core';
import { type Whole, whole } from './markers.ts';
import { type Rowwise, rowwise } from './rowwise.ts';
import type { AnyRow, MemberOptions } from './types.ts';

/** How `gather` reads its tensors. */
export type GatherOptions = MemberOptions;

// The fields go by position, so that no name of the caller's can clash with `index`.
const pickRows = ({ index, ...sources }: AnyRow): AnyRow =>
  Object.fromEntries(Object.entries(sources).map(([field, source]) => [field, source[index]]));

const kernels = new Map<boolean, Rowwise<AnyRow, AnyRow>>();

/**
 * Copies the rows that `indices` names into each target, from the source of the same name, in one kernel. A source
 * may have several leading axes, whose rows are then numbered in the order that it holds them.
 */
export function gather<Name extends string>(
  sources: Readonly<Record<NoInfer<Name>, Tensor>>,
  indices: Tensor,
  targets: Readonly<Record<Name, Tensor>>,
  options: GatherOptions = {},
): void {
  const { members = false } = expectOptions('gather: options', options, ['members']);
  const leading = expectBoolean('gather: members', members) ? 2 : 1;
  if (expectTensor('gather: indices', indices).shape.length !== leading)
    refuse('gather: indices', `of shape [${members ? 'members, ' : ''}rows]`, indices);
  if (typeof targets !== 'object' || targets === null || Object.getPrototypeOf(targets) !== Object.prototype)
    refuse('gather: targets', 'an object of tensors by name, such as { x }', targets);

  const inputs: Record<string, Tensor | Whole> = { index: indices };
  const outputs: Record<string, Tensor> = {};
  for (const [position, name] of (Object.keys(targets) as Name[]).entries()) {
    const target = expectTensor(`gather: targets.${name}`, targets[name]);
    const source = expectTensor(`gather: sources.${name}`, sources?.[name]);
    const row = target.shape.slice(leading);
    const axes = source.shape.slice(0, Math.max(source.shape.length - row.length, 0));
    if (axes.length < leading || `${source.shape.slice(axes.length)}` !== `${row}`)
      refuse(`gather: sources.${name}`, `of rows of shape [${row.join(', ')}], like its target`, source);
    const flat = [...axes.slice(0, leading - 1), sizeOf(axes.slice(leading - 1)), ...row];
    inputs[`field${position}`] = whole(source.reshape(flat));
    outputs[`field${position}`] = target;
  }
  const kernel = kernels.get(members) ?? rowwise(pickRows, { name: 'gather', members });
  kernels.set(members, kernel);
  kernel(inputs, outputs);
}
