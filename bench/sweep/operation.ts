import type { Device } from '@warpline/cuda-core';
import { type Prepared, seeded } from '@warpline/testing/bench';

/** What one workload is made from. It travels to PyTorch as JSON. */
export type Parameters = Record<string, number | string | boolean | number[]>;

/** A public operation, and the range of its workloads. PyTorch's side has the same name in peer/sweep/. */
export interface Operation<P = Parameters> {
  draw(draws: Draws): P;
  prepare(device: Device, parameters: P): Prepared;
}

/** Infers an operation's parameters from its `draw`. */
export function operation<P extends object>(
  draw: (draws: Draws) => P,
  prepare: Operation<P>['prepare'],
): Operation {
  return { draw, prepare } as Operation<object> as Operation;
}

/** One workload of a sweep. */
export interface Case {
  readonly operation: string;
  readonly parameters: Parameters;
}

/** The workload of one dense matrix. */
export function matrixCase(operation: string, rows: number, cols: number, more: Parameters = {}): Case {
  return { operation, parameters: { rows, cols, margin: 0, ...more } };
}

/** A matrix. As a view, it is columns of a tensor that has `margin` more on either side. */
export interface Layout {
  readonly rows: number;
  readonly cols: number;
  readonly margin: number;
}

/** Seeded choices of sizes and layouts. */
export class Draws {
  /** No tensor is drawn with more elements than about this. */
  readonly maxElements: number;
  readonly #random: ReturnType<typeof seeded>;

  constructor(seed: number, maxElements: number) {
    this.#random = seeded(seed);
    this.maxElements = maxElements;
  }

  choice<const T>(values: readonly T[]): T {
    return values[this.#random.below(values.length)];
  }

  /** Log-uniform. Half of all sizes are rounded to a power of two, as users' sizes often are. */
  size(low: number, high: number): number {
    const from = Math.min(low, high);
    const power = Math.log2(from) + this.#random.uniform() * Math.log2(high / from);
    const size = Math.round(2 ** this.choice([power, Math.round(power)]));
    return Math.max(1, Math.min(Math.max(size, Math.ceil(from)), Math.floor(high)));
  }

  /** A number of rows that have `width` elements each. */
  rows(width: number, low: number, high: number): number {
    return this.size(low, Math.max(1, Math.min(high, this.maxElements / width)));
  }

  /** A quarter of all matrices are views. */
  layout(minCols: number, maxCols: number, minRows = 32, maxRows = 2 ** 20): Layout {
    const cols = this.size(minCols, Math.min(maxCols, this.maxElements));
    const margin = this.choice([0, 0, 0, this.choice([1, 4])]);
    return { rows: this.rows(cols, minRows, maxRows), cols, margin };
  }
}
