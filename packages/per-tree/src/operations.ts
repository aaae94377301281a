// The native operations. Their arguments mirror the structs in native/priorities.h and native/sample.h.
import { loadAddon, type Tensor } from '@warpline/cuda-core';

/** A tree's memory, for a kernel of your own that takes a `per_tree::Storage` from native/tree.h. */
export interface TreeStorage {
  /** The priorities, which are the lowest level. */
  readonly leaves: Tensor<'f32'>;
  /** The stored sums above them. */
  readonly sums: Tensor<'f64'>;
  /** With `trackMinimum`: the smallest positive priority below each sum. */
  readonly minima?: Tensor<'f32'>;
  /** The number of slots. */
  readonly capacity: number;
}

type Operation<Arguments> = (args: { tree: TreeStorage } & Arguments) => void;

interface Slots {
  indices: Tensor<'i32'>;
  priorities: Tensor<'f32'>;
}

interface Draws {
  counter: Tensor<'u64'>;
  indices: Tensor<'i32'>;
  priorities?: Tensor<'f32'>;
  stratified: boolean;
}

interface Total {
  total: Tensor<'f64'>;
  isMinimum: boolean;
}

const addon = loadAddon(import.meta.url);

export const runSet: Operation<Slots> = addon.operation('SumTree.set');
export const runGet: Operation<Slots> = addon.operation('SumTree.get');
export const runRebuild: Operation<{ priorities?: Tensor<'f32'> }> = addon.operation('SumTree.rebuild');
export const runSample: Operation<Draws> = addon.operation('SumTree.sample');
export const runFind: Operation<{ masses: Tensor<'f32' | 'f64'>; indices: Tensor<'i32'> }> =
  addon.operation('SumTree.find');
export const runTotal: Operation<Total> = addon.operation('SumTree.total');
export const runMinimum: Operation<Total> = addon.operation('SumTree.writeMinimum');

/** Room for the sums that pad each level to whole octets. */
export const SPARE_SUMS: number = addon.constant('spareSums');
