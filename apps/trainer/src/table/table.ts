// A table that is too large to hold, as the commands hand it to the writers of CSV and Parquet.

/** The array that holds each type of column. NaN is an empty cell. */
export interface ColumnArrays {
  /** Nanoseconds since the epoch. */
  readonly time: BigInt64Array;
  /** Indices into the group's `labels`. */
  readonly text: Int32Array;
  /** Written with six decimals in CSV. */
  readonly probability: Float32Array;
  readonly f32: Float32Array;
  readonly f64: Float64Array;
  /** Counts and seeds, which may pass 2^31. */
  readonly integer: Uint32Array;
  readonly boolean: Uint8Array;
}

/** Neighbouring columns of one type, whose values lie row by row in one array. */
export interface ColumnGroup {
  readonly type: keyof ColumnArrays;
  readonly names: readonly string[];
  /** A group of text has one value per row, which picks one of these lists of cells. */
  readonly labels?: readonly (readonly string[])[];
}

/** Consecutive rows. */
export interface Batch {
  readonly rows: number;
  /** An array for each group. The writer may take their memory, so nothing else can use it afterwards. */
  readonly values: readonly ColumnArrays[keyof ColumnArrays][];
}

/** A batch's memory, to hand to another thread. */
export const buffersOf = ({ values }: Batch): ArrayBuffer[] =>
  values.map(({ buffer }) => buffer as ArrayBuffer);

/** The columns, and the rows as they are made. */
export interface Table {
  readonly groups: readonly ColumnGroup[];
  readonly batches: AsyncIterable<Batch>;
  /** Is given batches that have been written. To fill one again is quicker than to allocate and free the memory. */
  readonly recycle?: (batch: Batch) => void;
}

const MAX_BATCH_ROWS = 2 ** 17;
const MAX_BATCH_CELLS = 2 ** 21;

/** How many rows a batch should have. A few batches are in memory at a time, and each is a row group in Parquet. */
export function batchRows(groups: readonly ColumnGroup[]): number {
  return Math.min(MAX_BATCH_ROWS, Math.floor(MAX_BATCH_CELLS / groups.flatMap(({ names }) => names).length));
}

/** What our Parquet files name as their writer, by which they are known again. */
export const PARQUET_CREATOR = 'warpline-trainer (hyparquet-writer)';
