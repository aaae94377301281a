import type { Tensor } from '@warpline/cuda-core';
import type { Fields, Tables, TensorsOf } from './fields.ts';

/** Whether a window's field is [B, K, ...] or [K, B, ...], for B windows of K rows. */
export type Layout = 'batch-major' | 'time-major';

/** The tensors or views that a call fills, by field name. Every part is optional. */
export interface Batch<F extends Fields = Fields, T extends Tables = Tables> {
  /** [B]: each window's series. */
  readonly series?: Tensor<'i32'>;
  /** [B]: each window's first row, counted within its series. */
  readonly anchors?: Tensor<'i32' | 'i64'>;
  /** [B, K, ...] or [K, B, ...]: every row of the window. */
  readonly window?: Partial<TensorsOf<F>>;
  /** The same, `nextOffset` rows later. */
  readonly next?: Partial<TensorsOf<F>>;
  /** [B, ...]: the window's last row. */
  readonly newest?: Partial<TensorsOf<F>>;
  /** [B, ...]: the next window's last row. */
  readonly nextNewest?: Partial<TensorsOf<F>>;
  /** [B, ...]: the table's row for the window's series. */
  readonly tables?: Partial<TensorsOf<T>>;
}

/** The fields that `createBatch` allocates in each part of a batch. */
export interface Selection<F extends Fields = Fields, T extends Tables = Tables> {
  /** The fields to read at every row of the window. */
  readonly window?: readonly (keyof F)[];
  /** The fields to read at every row of the next window. */
  readonly next?: readonly (keyof F)[];
  /** The fields to read at the window's last row. */
  readonly newest?: readonly (keyof F)[];
  /** The fields to read at the next window's last row. */
  readonly nextNewest?: readonly (keyof F)[];
  /** Tables to look up by each window's series. */
  readonly tables?: readonly (keyof T)[];
}

/** A batch that owns its tensors, with just the selected fields. */
export type OwnedBatch<F extends Fields, T extends Tables, S extends Selection<F, T>> = Disposable & {
  readonly series: Tensor<'i32'>;
  readonly anchors: Tensor<'i32' | 'i64'>;
  dispose(): void;
} & {
  readonly [Part in keyof S]: S[Part] extends readonly (infer Name)[]
    ? Part extends 'tables'
      ? Pick<TensorsOf<T>, Name & keyof T>
      : Pick<TensorsOf<F>, Name & keyof F>
    : never;
};

/** @internal */
export type PartName = keyof Selection;

/** @internal What each part of a batch reads, and whether it belongs to the next window. */
export const PARTS: Readonly<Record<PartName, { reads: 'window' | 'newest' | 'table'; isNext: boolean }>> = {
  window: { reads: 'window', isNext: false },
  next: { reads: 'window', isNext: true },
  newest: { reads: 'newest', isNext: false },
  nextNewest: { reads: 'newest', isNext: true },
  tables: { reads: 'table', isNext: false },
};

/** @internal */
export const PART_NAMES = Object.keys(PARTS) as PartName[];
