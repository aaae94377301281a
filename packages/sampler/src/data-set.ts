import { types } from 'node:util';
import {
  ArgumentError,
  copy,
  type Device,
  DisposedError,
  expectArray,
  expectDevice,
  expectInteger,
  expectOptions,
  type HostData,
  Resource,
  refuse,
  sizeOf,
  Tensor,
  toTypedArray,
} from '@warpline/cuda-core';
import {
  entriesOf,
  expectBorrowed,
  expectLayout,
  type FieldLayout,
  type Fields,
  rowBytesOf,
  rowShapeOf,
  type Tables,
  type TensorsOf,
} from './fields.ts';

const STAGING_BYTES = 2 ** 24;

/** Options of `DataSet`. */
export interface DataSetOptions<F extends Fields, T extends Tables> {
  /** The number of rows in each series. Every field stores the series one after another. */
  readonly lengths: ArrayLike<number>;
  /** By name: a tensor of shape [rows, ...] to borrow, or a layout to allocate. */
  readonly fields: F;
  /** Tensors with one row per series, such as class base rates. They are borrowed. */
  readonly tables?: T;
  /** The size of a packed record, for fields that have an `offset`. */
  readonly recordBytes?: number;
}

/** Where a chunk of rows goes. */
export interface Position {
  /**
   * The series to write to. If it is omitted, `row` counts from the start of the data set, and the chunk may
   * continue into later series.
   */
  readonly series?: number;
  /** The first row to write. The default is 0. */
  readonly row?: number;
}

function expectLengths(lengths: ArrayLike<number>): readonly number[] {
  const list = types.isTypedArray(lengths) ? Array.prototype.slice.call(lengths) : (lengths as number[]);
  if (expectArray('DataSet: lengths', list, 'row counts').length === 0)
    refuse('DataSet: lengths', 'a list of at least one row count', lengths);
  return Object.freeze(
    list.map((length, series) => expectInteger(`DataSet: lengths[${series}]`, length, { min: 0 })),
  );
}

function startsOf(lengths: readonly number[]): readonly number[] {
  const starts = [0];
  for (const [series, length] of lengths.entries()) starts.push(starts[series] + length);
  return Object.freeze(starts);
}

function bytesOf(records: ArrayBufferView | ArrayBuffer): Uint8Array {
  const isView = ArrayBuffer.isView(records);
  if (!isView && !types.isArrayBuffer(records))
    refuse('writeRecords: records', 'a Buffer or a typed array', records);
  // Memory that was transferred to a worker has no length, and cannot be viewed.
  if ((isView ? records.buffer : records).byteLength === 0) return new Uint8Array(0);
  return isView
    ? new Uint8Array(records.buffer, records.byteOffset, records.byteLength)
    : new Uint8Array(records);
}

/** Many series of rows with named fields, in a device's memory. Borrowed tensors are never copied or disposed. */
export class DataSet<F extends Fields = Fields, T extends Tables = Tables> extends Resource {
  /** The device that holds the rows. */
  readonly device: Device;
  /** The number of rows in each series. */
  readonly lengths: readonly number[];
  /** The first row of each series, then the end of the last. */
  readonly starts: readonly number[];
  /** The total number of rows. */
  readonly rows: number;
  /** Each field as a tensor of shape [rows, ...]. */
  readonly fields: TensorsOf<F>;
  /** The borrowed tensors that have one row per series. */
  readonly tables: T;
  /** @internal */
  readonly deviceStarts: Tensor<'i64'>;
  readonly #layouts = new Map<string, FieldLayout>();
  readonly #recordBytes: number | undefined;

  /** Borrows the fields given as tensors, and allocates the others as zeros. */
  constructor(device: Device, options: DataSetOptions<F, T>) {
    super();
    this.device = expectDevice('DataSet: device', device);
    expectOptions('DataSet: options', options, ['lengths', 'fields', 'tables', 'recordBytes']);
    const { fields, tables = {}, recordBytes } = options;
    this.lengths = expectLengths(options.lengths);
    this.starts = startsOf(this.lengths);
    this.rows = expectInteger('DataSet: the sum of lengths', this.starts.at(-1), { min: 1 });
    if (recordBytes !== undefined) expectInteger('DataSet: recordBytes', recordBytes, { min: 1 });
    this.#recordBytes = recordBytes;
    for (const [name, table] of entriesOf('DataSet: tables', tables)) {
      expectBorrowed(`DataSet: tables.${name}`, table, device, this.lengths.length);
    }
    this.tables = Object.freeze({ ...tables }) as T;
    for (const [name, field] of entriesOf('DataSet: fields', fields)) {
      if (field instanceof Tensor) expectBorrowed(`DataSet: fields.${name}`, field, device, this.rows);
      else this.#layouts.set(name, expectLayout(`DataSet: fields.${name}`, field, recordBytes));
    }
    try {
      this.deviceStarts = this.own(device.from(BigInt64Array.from(this.starts, BigInt)));
      const allocated = [...this.#layouts].map(([name, { dtype, shape = [] }]) => [
        name,
        this.own(device.tensor(dtype, [this.rows, ...shape])),
      ]);
      this.fields = Object.freeze({ ...fields, ...Object.fromEntries(allocated) });
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  /**
   * Uploads a chunk of rows for some fields. Each field gives the same number of rows, in row-major order.
   */
  writeColumns(
    columns: { readonly [Name in keyof F]?: HostData<F[Name]['dtype']> },
    position: Position = {},
  ): void {
    this.expectLive('writeColumns');
    expectOptions('writeColumns: columns', columns, Object.keys(this.fields));
    const chunks = Object.entries(columns).map(([name, values]) => {
      const field: Tensor = this.fields[name];
      const array = toTypedArray(`writeColumns: ${name}`, field.dtype, values as HostData);
      const width = sizeOf(rowShapeOf(field));
      if (array.length % width !== 0) refuse(`writeColumns: ${name}`, `whole rows of ${width} values`, array);
      return { name, field, array, rows: array.length / width };
    });
    const count = chunks[0]?.rows ?? 0;
    const mismatched = chunks.find(({ rows }) => rows !== count);
    if (mismatched)
      throw new ArgumentError(
        `writeColumns: ${chunks[0].name} has ${count} rows, but ${mismatched.name} has ${mismatched.rows}`,
      );
    const first = this.#firstRow('writeColumns', position, count);
    for (const { field, array } of chunks) field.rows(first, first + count).write(array);
  }

  /** Uploads packed little-endian records, and splits them into the fields that have an `offset`. */
  writeRecords(records: ArrayBufferView | ArrayBuffer, position: Position = {}): void {
    this.expectLive('writeRecords');
    const recordBytes = this.#recordBytes;
    if (recordBytes === undefined) throw new ArgumentError('writeRecords: the data set has no recordBytes');
    const bytes = bytesOf(records);
    const count = bytes.length / recordBytes;
    if (!Number.isInteger(count))
      refuse('writeRecords: records', `whole records of ${recordBytes} bytes`, bytes);
    const first = this.#firstRow('writeRecords', position, count);
    const step = Math.min(count, Math.ceil(STAGING_BYTES / recordBytes));
    using staging = this.device.tensor('u8', [step, recordBytes]);
    for (let done = 0; done < count; done += step) {
      const chunk = staging.rows(0, Math.min(step, count - done));
      chunk.write(bytes.subarray(done * recordBytes, done * recordBytes + chunk.size));
      this.#split(chunk, first + done);
    }
  }

  /** @internal */
  expectLive(call: string): void {
    if (this.disposed) throw new DisposedError(`${call}: the data set has been disposed`);
  }

  #split(records: Tensor<'u8'>, first: number): void {
    const [count] = records.shape;
    for (const [name, layout] of this.#layouts) {
      if (layout.offset === undefined) continue;
      const rows = this.fields[name].rows(first, first + count);
      const target = rows.reshape([count, rows.size / count]).reinterpret('u8');
      copy(records.columns(layout.offset, layout.offset + rowBytesOf(layout)), target);
    }
  }

  #firstRow(call: string, position: Position, count: number): number {
    const { series, row = 0 } = expectOptions(`${call}: position`, position, ['series', 'row']);
    if (series !== undefined)
      expectInteger(`${call}: series`, series, { min: 0, below: this.lengths.length });
    const length = series === undefined ? this.rows : this.lengths[series];
    if (expectInteger(`${call}: row`, row, { min: 0 }) + count > length) {
      const place = series === undefined ? 'the data set' : `series ${series}`;
      throw new ArgumentError(
        `${call}: ${count} rows from row ${row} do not fit in ${place}, which has ${length} rows`,
      );
    }
    return this.starts[series ?? 0] + row;
  }
}
