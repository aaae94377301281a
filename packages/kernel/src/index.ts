export { CompileError } from './errors.ts';
export { type GatherOptions, gather } from './gather.ts';
export { memberIndex, rowIndex, type Stacked, stacked, timeIndex, type Whole, whole } from './markers.ts';
export {
  type LayerBackward,
  type LayerForward,
  type LayerParameter,
  type RowLayer,
  type RowLayerOptions,
  rowLayer,
} from './row-layer.ts';
export { type LossOutputs, type RowLoss, type RowLossOptions, rowLoss } from './row-loss.ts';
export { type Rowwise, type RowwiseOptions, rowwise } from './rowwise.ts';
export { type Scan, type ScanCallOptions, type ScanOptions, scan } from './scan.ts';
export { stopGradient } from './stop-gradient.ts';
export type {
  AnyRow,
  CallOptions,
  Draws,
  InputFor,
  Inputs,
  KernelCache,
  KernelOptions,
  MemberOptions,
  Tensors,
} from './types.ts';
