import { type Device, type DType, Resource, type Tensor } from '@warpline/cuda-core';
import { CompileError, type Inputs } from '@warpline/kernel';
import { UsageError } from '../errors.ts';
import { type FeatureKernels, type Row, recur, recurWithHistory } from './kernels.ts';
import { HISTORY } from './past.ts';

/** Where the results for some snapshots go. */
export interface FeatureOutputs {
  /** One for each block of features. */
  readonly blocks: readonly Tensor[];
  readonly sigma: Tensor<'f32'>;
  readonly shares: Tensor<'f32'>;
}

/** The device memory that computing features takes, for so many series and chunks of so many rows. */
export function workingBytes({ skips }: FeatureKernels, series: number, rows: number): number {
  return Float64Array.BYTES_PER_ELEMENT * skips.length * (HISTORY * series + 3 * rows);
}

/** The compiler's advice on these matters is for kernels, and a feature has other means. */
const ADVICE: readonly [RegExp, string][] = [
  [/random/, 'A feature must give the same value each time'],
  [/Date/, 'Use book.timeOfDay or book.time'],
  [/as an output/, 'Use `past` to remember a value'],
];

/** The compiler's message, with its innermost place alone. */
function explain({ message }: CompileError): UsageError {
  const [cause, ...places] = message.replace('rowwise(features): ', '').split('\n');
  const [, advice] = ADVICE.find(([pattern]) => pattern.test(cause)) ?? [];
  const words = advice === undefined ? cause : `${cause.split('. ')[0]}. ${advice}`;
  return new UsageError([`A feature cannot be compiled: ${words}.`, ...places.slice(0, 3)].join('\n'));
}

/** Computes features chunk by chunk. Each series goes on from where it was, so no bit depends on the chunks' sizes. */
export class FeatureWriter extends Resource {
  readonly #histories: Tensor;
  readonly #skips: Tensor<'i32'>;
  readonly #keep: Tensor;
  readonly #add: Tensor;
  readonly #recalled: Tensor;

  constructor(
    device: Device,
    private readonly kernels: FeatureKernels,
    series: number,
    maxRows: number,
  ) {
    super();
    const slots = kernels.skips.length;
    const tensor = (dtype: DType, ...shape: number[]): Tensor => this.own(device.tensor(dtype, shape));
    this.#histories = tensor('f64', series * slots, HISTORY);
    this.#skips = this.own(device.from(Int32Array.from(kernels.skips)));
    [this.#keep, this.#add, this.#recalled] = [0, 1, 2].map(() => tensor('f64', maxRows, slots));
  }

  /** Enqueues the work on a series' next snapshots. */
  write(
    series: number,
    snapshots: Omit<Inputs<Row>, 'recalled'>,
    { blocks, sigma, shares }: FeatureOutputs,
  ): void {
    const { kernels } = this;
    const [rows, first] = [sigma.size, series * kernels.skips.length];
    const inputs = { ...snapshots, recalled: this.#recalled.rows(0, rows) };
    try {
      for (const { from, to, needsHistory, kernel } of kernels.stages) {
        const [keep, add, recalled] = [this.#keep, this.#add, this.#recalled].map((all) =>
          all.rows(0, rows).columns(from, to),
        );
        kernel(inputs, { keep, add });
        const [history, skip] = [this.#histories.rows(first + from, first + to), this.#skips.rows(from, to)];
        if (needsHistory) recurWithHistory({ keep, add }, { recalled }, { state: { history, skip } });
        else recur({ keep, add }, { recalled }, { state: { latest: history.columns(0, 1) } });
      }
      for (const [block, kernel] of kernels.blocks.entries()) kernel(inputs, { values: blocks[block] });
    } catch (error) {
      if (!(error instanceof CompileError)) throw error;
      throw explain(error);
    }
    kernels.regime(inputs, { sigma, shares });
  }
}
