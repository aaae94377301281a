export { type Addon, type AddonInfo, loadAddon, loadedAddons } from './addon.ts';
export { writeFileAtomically } from './atomic-file.ts';
export {
  type Bounds,
  describeValue,
  expectArray,
  expectBoolean,
  expectChoice,
  expectInteger,
  expectNumber,
  expectOptions,
  expectShape,
  refuse,
} from './checks.ts';
export { Device, expectDevice } from './device.ts';
export { type Diagnosis, diagnose, type GpuInfo } from './diagnose.ts';
export {
  type ArrayOfDType,
  arrayClassOf,
  bytesPerElement,
  DTYPES,
  type DType,
  type DTypeOf,
  sizeOf,
  type TypedArray,
} from './dtype.ts';
export { cast, copy, fill, maximum } from './elementwise.ts';
export {
  ArgumentError,
  CaptureError,
  DeviceError,
  DeviceFault,
  DisposedError,
  nameFaultElements,
  OutOfMemoryError,
  StateFileError,
  WarplineError,
} from './errors.ts';
export { DeviceEvent, Graph } from './graph.ts';
export { type HostData, toTypedArray } from './host-data.ts';
export { type DeviceChoice, type DeviceOptions, openDevice } from './open-device.ts';
export { Random, type Seed } from './random.ts';
export { max, mean, min, type ReduceOptions, sum, type VarianceOptions, variance } from './reduce.ts';
export { type Owned, Resource } from './resource.ts';
export { hashState } from './state/hash.ts';
export {
  type HostTensor,
  loadState,
  readSafetensors,
  readStateHeader,
  type StateHeader,
} from './state/load.ts';
export { type SaveOptions, saveState } from './state/save.ts';
export { StateSnapshot, snapshotState } from './state/snapshot.ts';
export { combineState, type Setting, type Stateful, zeroIfAbsent } from './state/stateful.ts';
export { expectTensor, PinnedTensor, Tensor, type TensorExpectation } from './tensor.ts';
