// Gathers consecutive steps into programs, each of which is one native call: see native/program.h.
import type { Tensor } from '@warpline/cuda-core';
import type { Activation } from './layers.ts';

type Matrix = Tensor<'f32'>;

/** `output = activation(what the kind makes of input + bias + addend) × gateActivation's slope at gate`. */
export interface Step {
  readonly kind: 'pointwise' | 'dense' | 'filter' | `${'dense' | 'filter'}${'Input' | 'Weight'}Gradient`;
  readonly input: Matrix;
  /** A weight gradient reads this too: it is the gradient of the layer's output. */
  readonly output: Matrix;
  readonly addend?: Matrix;
  readonly gate?: Matrix;
  /** Offsets in the flat weights. */
  readonly weights?: number;
  readonly bias?: number;
  readonly lags?: number;
  readonly activation?: Activation;
  readonly gateActivation?: Activation;
}

/** What all the programs of a pass share. */
export interface Shared {
  readonly weights: Matrix;
  readonly gradients?: Matrix;
  readonly workspace?: Matrix;
  readonly tensorCores: boolean;
}

const ABSENT = -1;

const writtenBy = (step: Step): Matrix[] => (step.kind.endsWith('WeightGradient') ? [] : [step.output]);

function sourcesOf(steps: readonly Step[]): Matrix[] {
  const used = new Set(
    steps.flatMap(({ input, output, addend, gate }) => [input, output, addend ?? [], gate ?? []]).flat(),
  );
  for (const result of steps.flatMap(writtenBy)) used.delete(result);
  return [...used];
}

function encode(steps: readonly Step[], kept: ReadonlySet<Matrix>): object {
  const sources = sourcesOf(steps);
  const results = steps.flatMap(writtenBy);
  const matrices = [...sources, ...results];
  const numberOf = (matrix?: Matrix): number => (matrix ? matrices.indexOf(matrix) : ABSENT);
  return {
    sources,
    results: results.map((matrix) => ({ matrix, keep: kept.has(matrix) })),
    window: steps.find((step) => step.lags)?.input.shape.at(-2) ?? 1,
    steps: steps.map((step) => ({
      kind: step.kind,
      input: numberOf(step.input),
      output: numberOf(step.output),
      addend: numberOf(step.addend),
      gate: numberOf(step.gate),
      weights: step.weights ?? ABSENT,
      bias: step.bias ?? ABSENT,
      lags: step.lags ?? 0,
      activation: step.activation ?? 'none',
      gateActivation: step.gateActivation ?? 'none',
    })),
  };
}

/** The steps and custom layers' calls of one direction, in order. */
export class Itinerary {
  readonly #parts: (Step[] | (() => void))[] = [];
  readonly #kept = new Set<Matrix>();

  /** Adds a step to the last program, unless that has other rows. */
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

  /** Marks results that must reach memory. Those that a later program reads always do. */
  keep(...matrices: Matrix[]): void {
    for (const matrix of matrices) this.#kept.add(matrix);
  }

  /** A function that enqueues it all. */
  compile(run: (program: object) => void, shared: Shared): () => void {
    this.keep(...this.#parts.filter((part) => Array.isArray(part)).flatMap(sourcesOf));
    const calls = this.#parts.map((part) => {
      if (!Array.isArray(part)) return part;
      const program = { ...shared, ...encode(part, this.#kept) };
      return (): void => run(program);
    });
    return () => {
      for (const call of calls) call();
    };
  }
}
