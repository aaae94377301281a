import { type Device, Resource, type Tensor } from '@warpline/cuda-core';
import { CompileError, type Inputs } from '@warpline/kernel';
import { UsageError } from '../errors.ts';
import type { FeatureKernels, Row } from './kernels.ts';
import { type Piece, type Recalled, Recurrences } from './recurrences.ts';

/** Where the results for some snapshots go. */
export interface FeatureOutputs {
  /** One for each block of features. */
  readonly blocks: readonly Tensor[];
  readonly sigma: Tensor<'f32'>;
  readonly shares: Tensor<'f32'>;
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

/** Computes features piece by piece. Each series goes on from where it was, so no bit depends on the pieces' sizes. */
export class FeatureWriter extends Resource {
  readonly #recurrences: Recurrences;

  constructor(
    device: Device,
    private readonly kernels: FeatureKernels,
    series: number,
    maxRows: number,
  ) {
    super();
    this.#recurrences = this.own(new Recurrences(device, kernels.skips, series, maxRows));
  }

  /** Enqueues the work on a piece, which must end with a whole block unless its series ends. */
  write(
    piece: Piece,
    snapshots: Omit<Inputs<Row>, Exclude<keyof Recalled, 'place'>>,
    { blocks, sigma, shares }: FeatureOutputs,
  ): void {
    const { kernels } = this;
    const inputs = { ...snapshots, ...this.#recurrences.results };
    try {
      for (const stage of kernels.stages)
        this.#recurrences.run(piece, stage, (terms) => stage.kernel(inputs, terms));
      for (const [block, kernel] of kernels.blocks.entries()) kernel(inputs, { values: blocks[block] });
    } catch (error) {
      if (!(error instanceof CompileError)) throw error;
      throw explain(error);
    }
    kernels.regime(inputs, { sigma, shares });
  }
}
