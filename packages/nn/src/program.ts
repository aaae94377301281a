// Groups consecutive steps into programs. Each program is one native call; see native/program.h.
import type { Tensor } from '@warpline/cuda-core';
import type { Activation } from './layers.ts';
import type { PerMember as Matrix, NativeLayout } from './members.ts';
import type { NativeCopies, Packing } from './packing.ts';
import type { Precision, Readers, Step } from './step.ts';

/** The arguments that all programs of a pass share. */
export interface SharedArguments {
  readonly weights: Tensor<'f32'>;
  readonly gradients?: Tensor<'f32'>;
  readonly workspace?: Tensor<'f32'>;
  readonly precision: Precision;
  readonly members: number;
  readonly weightStride: number;
}

type NativeActivation = Activation | 'approximateTanh';

/** `Step` in native/program.h. Its matrices are indices into the sources followed by the results. */
type NativeStep = {
  readonly [Key in keyof Step]-?: NonNullable<Step[Key]> extends Matrix
    ? number
    : NonNullable<Step[Key]> extends Activation
      ? NativeActivation
      : Step[Key];
};

/** `Program` in native/program.h. */
export interface NativeProgram extends SharedArguments, NativeCopies {
  readonly sources: readonly Tensor<'f32'>[];
  readonly results: readonly { output: Tensor<'f32'>; keep: boolean }[];
  readonly layouts: readonly NativeLayout[];
  readonly steps: readonly NativeStep[];
  readonly chain: readonly NativeStep[];
  readonly window: number;
}

const ABSENT = -1;

const writtenBy = (step: Step): Matrix[] => (step.kind.endsWith('WeightGradient') ? [] : [step.output]);

function canBePacked(step: Step, before?: Step): boolean {
  const activatesDense =
    step.kind === 'pointwise' && before?.kind === 'dense' && step.input === before.output && !step.addend;
  return step.kind.startsWith('dense') || (activatesDense && (before.activation ?? 'none') === 'none');
}

/** Splits steps wherever those that can be packed begin or end. */
function splitForPacking(steps: readonly Step[]): Step[][] {
  const packed = steps.map((step, index) => canBePacked(step, steps[index - 1]));
  const starts = [...steps.keys()].filter((index) => packed[index] !== packed[index - 1]);
  return starts.map((start, index) => steps.slice(start, starts[index + 1]));
}

function sourcesOf(steps: readonly Step[], chain: readonly Step[] = []): Matrix[] {
  const used = new Set(
    [...steps, ...chain]
      .flatMap(({ input, output, addend, savedOutput }) => [input, output, addend ?? [], savedOutput ?? []])
      .flat(),
  );
  for (const result of steps.flatMap(writtenBy)) used.delete(result);
  return [...used];
}

function encode(
  steps: readonly Step[],
  chain: readonly Step[],
  readers: Readers,
  packing: Packing | undefined,
  precision: Precision,
): Omit<NativeProgram, keyof SharedArguments> {
  const sources = sourcesOf(steps, chain);
  const results = steps.flatMap(writtenBy);
  const matrices = [...sources, ...results];
  const numberOf = (matrix?: Matrix): number => (matrix ? matrices.indexOf(matrix) : ABSENT);
  const nativeActivation = (activation: Activation = 'none'): NativeActivation =>
    activation === 'tanh' && precision !== 'f32' ? 'approximateTanh' : activation;
  const nativeStep = (step: Step): NativeStep => ({
    kind: step.kind,
    input: numberOf(step.input),
    output: numberOf(step.output),
    addend: numberOf(step.addend),
    savedOutput: numberOf(step.savedOutput),
    weights: step.weights ?? ABSENT,
    bias: step.bias ?? ABSENT,
    lags: step.lags ?? 0,
    activation: nativeActivation(step.activation),
    backwardActivation: nativeActivation(step.backwardActivation),
  });
  const { kept, saved } = readers;
  return {
    ...(packing?.copies(steps, matrices, readers) ?? { matrixCopies: [], weightCopies: [] }),
    sources: sources.map(({ native }) => native.memory),
    results: results.map((matrix) => ({
      output: matrix.native.memory,
      keep: kept.has(matrix) || saved.has(matrix),
    })),
    layouts: matrices.every(({ isShared }) => isShared) ? [] : matrices.map(({ native }) => native.layout),
    window: steps.find((step) => step.lags)?.input.shape.at(-2) ?? 1,
    steps: steps.map(nativeStep),
    chain: chain.map(nativeStep),
  };
}

/** The steps and the calls of custom layers that make up a forward or a backward pass, in order. */
export class PassPlan {
  readonly #parts: (Step[] | (() => void))[] = [];
  readonly #kept = new Set<Matrix>();
  readonly #saved = new Set<Matrix>();

  /** Adds a step to the last program, or starts a new program if the step works on different rows. */
  step(step: Step): void {
    const last = this.#parts.at(-1);
    const sameRows = Array.isArray(last) && last[0].input.shape.length === step.input.shape.length;
    if (sameRows) last.push(step);
    else this.#parts.push([step]);
  }

  /** Adds a call that reads the given results. */
  call(work: () => void, ...reads: Matrix[]): void {
    this.#parts.push(work);
    this.keep(...reads);
  }

  /** Marks results that must be written to memory. Results that a later program reads are always written. */
  keep(...matrices: Matrix[]): void {
    for (const matrix of matrices) this.#kept.add(matrix);
  }

  /** Marks results that the backward pass reads. For those that only dense steps read, a packed copy will do. */
  save(...matrices: Matrix[]): void {
    for (const matrix of matrices) this.#saved.add(matrix);
  }

  /** The steps, if they are a chain of dense layers whose hidden activations are not kept. Otherwise none. */
  denseChain(): readonly Step[] {
    const [steps] = this.#parts;
    if (this.#parts.length > 1 || !Array.isArray(steps)) return [];
    const isPlain = ({ kind, addend, input }: Step): boolean =>
      kind === 'dense' && !addend && !this.#kept.has(input);
    return steps.every(isPlain) ? steps : [];
  }

  /** Returns a function that enqueues the whole pass. `chain` is the forward plan's denseChain(), or none. */
  compile(
    run: (program: NativeProgram) => void,
    shared: SharedArguments,
    chain: readonly Step[],
    packing?: Packing,
  ): () => void {
    const parts = this.#parts.flatMap<Step[] | (() => void)>((part) =>
      packing && Array.isArray(part) ? splitForPacking(part) : [part],
    );
    this.keep(...parts.filter((part) => Array.isArray(part)).flatMap((part) => sourcesOf(part)));
    const calls = parts.map((part) => {
      if (!Array.isArray(part)) return part;
      const program = {
        ...shared,
        ...encode(
          part,
          chain,
          { kept: this.#kept, saved: this.#saved },
          canBePacked(part[0]) ? packing : undefined,
          shared.precision,
        ),
      };
      return (): void => run(program);
    });
    return () => {
      for (const call of calls) call();
    };
  }
}
