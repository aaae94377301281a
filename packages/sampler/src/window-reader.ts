import {
  ArgumentError,
  DisposedError,
  type DType,
  expectArray,
  expectChoice,
  expectInteger,
  expectOptions,
  expectTensor,
  Resource,
  refuse,
  sizeOf,
  type Tensor,
} from '@warpline/cuda-core';
import { type NativeRequest, type NativeScaling, type NativeWindows, runGather } from './addon.ts';
import {
  type Batch,
  type Layout,
  type OwnedBatch,
  PART_NAMES,
  PARTS,
  type PartName,
  type Selection,
} from './batch.ts';
import { DataSet } from './data-set.ts';
import { entriesOf, expectUniformStride, type Fields, rowShapeOf, type Tables } from './fields.ts';
import { expectScalings, type Scaling } from './scaling.ts';

const MAX_WINDOWS = 2 ** 28;
const BATCH_KEYS: readonly (keyof Batch)[] = ['series', 'anchors', ...PART_NAMES];

/** Options of `WindowReader`, which `WindowSampler` also takes. */
export interface WindowOptions<F extends Fields = Fields> {
  /** K, the number of rows in a window. */
  readonly length: number;
  /**
   * How many rows later the next window starts. The default is 1, and 0 means that there is no next window.
   */
  readonly nextOffset?: number;
  /** The order of the batch and time axes. The default is 'batch-major'. */
  readonly layout?: Layout;
  /** Scaling by field name. It applies wherever the field appears in a batch. */
  readonly scaling?: { readonly [Name in keyof F]?: Scaling };
}

/** @internal */
export const WINDOW_OPTIONS = ['length', 'nextOffset', 'layout', 'scaling'] as const;

class BatchOwner extends Resource {
  keep(tensor: Tensor): Tensor {
    return this.own(tensor);
  }
}

function sameShape(a: readonly number[], b: readonly number[]): boolean {
  return a.length === b.length && a.every((length, axis) => length === b[axis]);
}

/** Fetches windows that the caller chooses. A `WindowSampler` also draws them. */
export class WindowReader<F extends Fields = Fields, T extends Tables = Tables> extends Resource {
  /** The data set that it reads. */
  readonly data: DataSet<F, T>;
  /** The number of rows in a window. */
  readonly length: number;
  /** How many rows later the next window starts. */
  readonly nextOffset: number;
  /** Whether a batch's first axis counts windows or time. */
  readonly layout: Layout;
  /** The dtype of the anchors that `createBatch` allocates: i32, unless a series has over 2^31 rows. */
  readonly anchorDType: 'i32' | 'i64';
  readonly #className: string;
  readonly #scalings = new Map<string, NativeScaling>();

  /** Reads from `data`, which it does not own. */
  constructor(data: DataSet<F, T>, options: WindowOptions<NoInfer<F>>) {
    super();
    const call = new.target === WindowReader ? 'WindowReader' : 'WindowSampler';
    if (!(data instanceof DataSet)) refuse(`${call}: data`, 'a DataSet', data);
    data.expectLive(call);
    if (new.target === WindowReader) expectOptions(`${call}: options`, options, WINDOW_OPTIONS);
    const { length, nextOffset = 1, layout = 'batch-major', scaling = {} } = options;
    this.#className = call;
    this.data = data;
    this.length = expectInteger(`${call}: length`, length, { min: 1 });
    this.nextOffset = expectInteger(`${call}: nextOffset`, nextOffset, { min: 0 });
    this.layout = expectChoice(`${call}: layout`, layout, ['batch-major', 'time-major']);
    this.anchorDType = data.lengths.some((rows) => rows > 2 ** 31) ? 'i64' : 'i32';
    for (const [name, { columns, ...rest }] of expectScalings(`${call}: scaling`, data as DataSet, scaling))
      this.#scalings.set(name, { ...rest, columns: columns && this.own(data.device.from(columns)) });
  }

  /**
   * Allocates a batch of `size` windows with the selected fields. A plain object of your own tensors also
   * works.
   */
  createBatch<const S extends Selection<F, T>>(size: number, selection: S): OwnedBatch<F, T, S> {
    this.expectLive('createBatch');
    expectInteger('createBatch: size', size, { min: 1, max: MAX_WINDOWS });
    expectOptions('createBatch: selection', selection, PART_NAMES);
    const owner = new BatchOwner();
    const allocate = (dtype: DType, shape: number[]): Tensor =>
      owner.keep(this.data.device.tensor(dtype, shape));
    const allocatePart = (part: PartName): Record<string, Tensor> => {
      const names = expectArray(`createBatch: ${part}`, selection[part] as readonly string[], 'field names');
      const entries = names.map((name) => {
        const field = this.#field('createBatch', part, name);
        const { dtype, rowShape } = outputOf(field, this.#scalingOf(part, name));
        return [name, allocate(dtype, [...this.#leadingAxes(part, size), ...rowShape])];
      });
      return Object.fromEntries(entries);
    };
    try {
      const parts = PART_NAMES.filter((part) => selection[part] !== undefined);
      return Object.assign(owner, {
        series: allocate('i32', [size]),
        anchors: allocate(this.anchorDType, [size]),
        ...Object.fromEntries(parts.map((part) => [part, allocatePart(part)])),
      }) as unknown as OwnedBatch<F, T, S>;
    } catch (error) {
      owner.dispose();
      throw error;
    }
  }

  /**
   * Fills a batch with the windows at its `series` and `anchors`, whatever the allowed ranges. With one series,
   * `series` may be left out. A window that leaves its series is a fault, and its outputs are unchanged.
   */
  gather(batch: Batch<F, T>): void {
    const { anchors, ...rest } = this.encodeBatch('gather', batch);
    if (!batch.anchors) refuse('gather: batch.anchors', 'a tensor', batch.anchors);
    if (!batch.series && this.data.lengths.length > 1)
      refuse('gather: batch.series', 'a tensor', batch.series);
    runGather({ ...rest, anchors: { ...anchors, givenSeries: batch.series, givenAnchors: batch.anchors } });
  }

  /** @internal Checks a batch, and returns the native arguments that `sample` and `gather` share. */
  protected encodeBatch(call: string, batch: Batch<F, T>): NativeWindows {
    this.expectLive(call);
    expectOptions(`${call}: batch`, batch, BATCH_KEYS);
    const { data, length, nextOffset } = this;
    const batchSize = expectInteger(`${call}: the batch's size`, this.#sizeOf(call, batch), {
      max: MAX_WINDOWS,
    });
    const vector = { shape: [batchSize], device: data.device };
    if (batch.series !== undefined)
      expectTensor(`${call}: series`, batch.series, { ...vector, dtype: 'i32' });
    if (batch.anchors !== undefined) {
      expectTensor(`${call}: anchors`, batch.anchors, { ...vector, dtype: ['i32', 'i64'] });
    }
    const requests = this.#requests(call, batch, batchSize);
    const span = length + (requests.some(({ nextOutput }) => nextOutput) ? nextOffset : 0);
    const anchors = { batchSize, rows: data.rows, span, starts: data.deviceStarts };
    return { anchors, length, nextOffset, timeMajor: this.layout === 'time-major', requests };
  }

  /** @internal */
  protected expectLive(call: string): void {
    if (this.disposed) throw new DisposedError(`${call}: the ${this.#className} has been disposed`);
    this.data.expectLive(call);
  }

  #leadingAxes(part: PartName, size: number): number[] {
    if (PARTS[part].reads !== 'window') return [size];
    return this.layout === 'time-major' ? [this.length, size] : [size, this.length];
  }

  #field(call: string, part: PartName, name: string): Tensor {
    if (PARTS[part].isNext && this.nextOffset === 0) {
      throw new ArgumentError(`${call}: ${part} needs a nextOffset of at least 1`);
    }
    const fields: Tables = part === 'tables' ? this.data.tables : this.data.fields;
    if (typeof name === 'string' && Object.hasOwn(fields, name)) return fields[name];
    return refuse(`${call}: a name in ${part}`, `one of [${Object.keys(fields).join(', ')}]`, name);
  }

  #scalingOf(part: PartName, name: string): NativeScaling | undefined {
    return part === 'tables' ? undefined : this.#scalings.get(name);
  }

  #sizeOf(call: string, batch: Batch<F, T>): number {
    const sizeAlong = (label: string, tensor: unknown, axis: number): number =>
      expectTensor(label, tensor).shape[axis] ||
      refuse(label, 'a tensor with room for at least one window', tensor);
    if (batch.anchors !== undefined) return sizeAlong(`${call}: anchors`, batch.anchors, 0);
    if (batch.series !== undefined) return sizeAlong(`${call}: series`, batch.series, 0);
    for (const part of PART_NAMES) {
      const axis = PARTS[part].reads === 'window' && this.layout === 'time-major' ? 1 : 0;
      const [first] = this.#outputs(call, batch, part);
      if (first) return sizeAlong(`${call}: ${part}.${first[0]}`, first[1], axis);
    }
    return refuse(`${call}: batch`, 'an object with at least one tensor to fill', batch);
  }

  #outputs(call: string, batch: Batch<F, T>, part: PartName): [string, unknown][] {
    if (batch[part] === undefined) return [];
    return entriesOf<unknown>(`${call}: ${part}`, batch[part]).filter(([, output]) => output !== undefined);
  }

  // A field's window and next window share a request, so that the rows they have in common are read once.
  #requests(call: string, batch: Batch<F, T>, size: number): NativeRequest[] {
    const requests = new Map<string, NativeRequest>();
    for (const part of PART_NAMES) {
      const { reads, isNext } = PARTS[part];
      const leading = this.#leadingAxes(part, size);
      for (const [name, output] of this.#outputs(call, batch, part)) {
        const field = this.#field(call, part, name);
        const key = `${reads} ${name}`;
        const scaling = this.#scalingOf(part, name);
        const request = requests.get(key) ?? {
          field,
          width: field.size / field.shape[0],
          part: reads,
          scaling,
        };
        request[isNext ? 'nextOutput' : 'output'] = expectOutput(
          `${call}: ${part}.${name}`,
          output,
          request,
          leading,
        );
        requests.set(key, request);
      }
    }
    return [...requests.values()];
  }
}

/** What a field's rows are in a batch. */
function outputOf(field: Tensor, scaling?: NativeScaling): { dtype: DType; rowShape: readonly number[] } {
  const rowShape = rowShapeOf(field);
  if (!scaling) return { dtype: field.dtype, rowShape };
  const width = scaling.shift.size / scaling.variants;
  return { dtype: 'f32', rowShape: width === sizeOf(rowShape) ? rowShape : [width] };
}

// A row's value may also be flattened to one axis, as it is in a view of some columns.
function expectOutput(
  label: string,
  value: unknown,
  { field, scaling }: NativeRequest,
  leading: number[],
): Tensor {
  const { dtype, rowShape } = outputOf(field, scaling);
  const output = expectTensor(label, value, { dtype, device: field.device });
  const [shape, width] = [[...leading, ...rowShape], sizeOf(rowShape)];
  if (!sameShape(output.shape, shape) && !sameShape(output.shape, [...leading, width])) {
    refuse(label, `of shape [${shape.join(', ')}]`, output);
  }
  expectUniformStride(label, output, width);
  return output;
}
