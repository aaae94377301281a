// The native operations, and the arguments that they take.
import { loadAddon, type Tensor } from '@warpline/cuda-core';

/** `AliasSampler` in native/anchors.h. */
export interface NativeAliasSampler {
  readonly counter: Tensor<'u64'>;
  readonly buckets: Tensor<'i64'>;
  readonly bucketCount: Tensor<'i64'>;
}

/** `Anchors` in native/anchors.h. */
interface NativeAnchors {
  readonly batchSize: number;
  readonly rows: number;
  readonly span: number;
  readonly starts: Tensor<'i64'>;
  readonly distribution?: NativeAliasSampler;
  readonly drawnSeries?: Tensor<'i32'>;
  readonly drawnAnchors?: Tensor<'i32' | 'i64'>;
  readonly givenSeries?: Tensor<'i32'>;
  readonly givenAnchors?: Tensor<'i32' | 'i64'>;
}

/** `Scaling` in native/windows.h. */
export interface NativeScaling {
  readonly shift: Tensor<'f32'>;
  readonly scale: Tensor<'f32'>;
  readonly clip: number;
  readonly columns?: Tensor<'i32'>;
  readonly variants: number;
}

/** `Request` in native/windows.h. */
export interface NativeRequest {
  readonly field: Tensor;
  readonly width: number;
  readonly part: 'window' | 'newest' | 'table';
  readonly scaling?: NativeScaling;
  output?: Tensor;
  nextOutput?: Tensor;
}

/** `Windows` in native/windows.h. */
export interface NativeWindows {
  readonly anchors: NativeAnchors;
  readonly length: number;
  readonly nextOffset: number;
  readonly timeMajor: boolean;
  readonly requests: readonly NativeRequest[];
}

const addon = loadAddon(import.meta.url);

/** Draws windows and copies them into a batch. */
export const runSample: (windows: NativeWindows) => void = addon.operation<NativeWindows>('sample');

/** Copies the given windows into a batch. */
export const runGather: (windows: NativeWindows) => void = addon.operation<NativeWindows>('gather');
