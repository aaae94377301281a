// On a GPU, the dense layers of a large pass work on packed copies of their operands, in the layout and the
// precision that tensor cores read. This file decides which copies there are; see native/packed.h.
import { expectChoice, sizeOf, type Tensor } from '@warpline/cuda-core';
import { addon } from './addon.ts';
import type { PerMember as Matrix } from './members.ts';
import type { Model } from './model.ts';
import type { Readers, Step } from './step.ts';

const ALIGNMENT = addon.constant('packedAlignment');

// Below these sizes the other kernels are faster. Weights and multiplications include the padding.
const MIN_LAYER_WEIGHTS = 2 ** 15;
const MIN_ROWS = 128;
const MIN_MULTIPLICATIONS = 220e6;

type Memory = Tensor<'u8'>;

/** `PackedCopy` in native/packed.h. */
interface Copy {
  readonly memory?: Memory;
  readonly signs?: Memory;
  readonly replaces: boolean;
  readonly isReady: boolean;
}

/** The fields of `Program` in native/program.h that are empty unless it is packed. */
export interface NativeCopies {
  readonly matrixCopies: readonly Copy[];
  readonly weightCopies: readonly (Memory | undefined)[];
}

const NO_COPY: Copy = { replaces: false, isReady: false };

const colsOf = ({ shape }: Matrix): number => shape[shape.length - 1];
const rowsOf = ({ shape }: Matrix): number => sizeOf(shape.slice(0, -1));
const padded = (length: number): number => Math.ceil(length / ALIGNMENT) * ALIGNMENT;

function isWorthPacking({ layerGraph, members = 1 }: Model, rows: number): boolean {
  const choice = process.env.WARPLINE_PACKING || 'auto';
  expectChoice('bind: WARPLINE_PACKING', choice, ['auto', 'always', 'never']);
  if (choice !== 'auto') return choice === 'always';
  const layers = layerGraph.nodes.filter(({ kind }) => kind === 'dense');
  const sizes = layers.map(({ slices }) => sizeOf(slices.weight.shape.map(padded)));
  const multiplications = members * rows * sizes.reduce((total, size) => total + size, 0);
  return (
    sizes.some((size) => size >= MIN_LAYER_WEIGHTS) &&
    rows >= MIN_ROWS &&
    multiplications >= MIN_MULTIPLICATIONS
  );
}

/** Gives the programs of a forward or a backward pass their packed copies, in the order in which they run. */
export class Packing {
  readonly #model: Model;
  readonly #memoryFor: (owner: Matrix | string, bytes: number) => Memory;
  readonly #written: Map<Matrix, Copy>;

  private constructor(
    model: Model,
    memoryFor: (owner: Matrix | string, bytes: number) => Memory,
    written: Map<Matrix, Copy>,
  ) {
    this.#model = model;
    this.#memoryFor = memoryFor;
    this.#written = written;
  }

  /** The packing of a forward pass, or undefined if it is better off without. */
  static of(model: Model, input: Matrix, own: (memory: Memory) => Memory): Packing | undefined {
    const { device } = input.tensor;
    if (device.kind === 'cpu' || model.precision === 'f32' || !isWorthPacking(model, rowsOf(input))) return;
    const allocated = new Map<Matrix | string, Memory>();
    const memoryFor = (owner: Matrix | string, bytes: number): Memory => {
      const memory = allocated.get(owner) ?? own(device.tensor('u8', [bytes]));
      allocated.set(owner, memory);
      return memory;
    };
    return new Packing(model, memoryFor, new Map());
  }

  /** The packing of a backward pass, which finds the copies that this forward pass wrote. */
  backward(): Packing {
    return new Packing(this.#model, this.#memoryFor, new Map(this.#written));
  }

  /** The copies of a program of dense steps. */
  copies(steps: readonly Step[], matrices: readonly Matrix[], { kept, saved }: Readers): NativeCopies {
    const operands = steps
      .filter(({ kind }) => kind !== 'pointwise')
      .flatMap(({ kind, input, output }) => (kind === 'denseWeightGradient' ? [input, output] : [input]));
    const matrixCopies = matrices.map((matrix) => {
      const earlier = this.#written.get(matrix);
      if (earlier) return { ...earlier, isReady: true };
      if (!operands.includes(matrix)) return NO_COPY;
      const writer = steps.find(({ kind, output }) => output === matrix && kind !== 'denseWeightGradient');
      const replaces =
        writer !== undefined && !kept.has(matrix) && steps.every(({ addend }) => addend !== matrix);
      const isRectified = writer?.activation === 'relu' || writer?.activation === 'leakyRelu';
      return this.#addCopy(matrix, replaces, isRectified && saved.has(matrix));
    });
    const weightCopies = steps.map(({ kind, input, output, weights }) => {
      if (kind === 'denseWeightGradient' || kind === 'pointwise') return undefined;
      const bytes = this.#bytes(colsOf(input), colsOf(output));
      return this.#memoryFor(`${kind} ${weights}`, bytes * (this.#model.members ?? 1));
    });
    return { matrixCopies, weightCopies };
  }

  #addCopy(matrix: Matrix, replaces: boolean, hasSigns: boolean): Copy {
    const [bytes, floats] = [this.#bytes(rowsOf(matrix), colsOf(matrix)), sizeOf(matrix.shape)];
    const members = matrix.isShared ? 1 : (this.#model.members ?? 1);
    const fitsInPlace = replaces && bytes <= 4 * floats && (matrix.isShared || floats % 4 === 0);
    const memory = fitsInPlace ? undefined : this.#memoryFor(matrix, bytes * members);
    const signBytes = (padded(rowsOf(matrix)) * padded(colsOf(matrix))) / 8;
    const signs = hasSigns ? this.#memoryFor(`signs ${this.#written.size}`, signBytes * members) : undefined;
    const copy = { memory, signs, replaces, isReady: false };
    this.#written.set(matrix, copy);
    return copy;
  }

  #bytes(rows: number, cols: number): number {
    return padded(rows) * padded(cols) * (this.#model.precision === 'bf16' ? 2 : 4);
  }
}
