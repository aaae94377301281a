import { type Moment, mirror } from '../features/book.ts';
import type { FeatureSet } from '../features/feature-set.ts';
import type { Column } from '../features/kernels.ts';
import { advance, HISTORY, nextState, type Past, pastOf, type Recall, skipOf } from '../features/past.ts';

/**
 * Runs a set's features as plain JavaScript, on one snapshot at a time. For a single row that is quicker than their
 * kernels, which need a pass for each stage.
 */
export class HostFeatures {
  /** The numbers that a series' recurrences hold. They start as zeros. */
  readonly stateSize: number;
  #before: Float64Array = new Float64Array();
  #after: Float64Array = new Float64Array();
  /** The column that is being computed: its recurrences, where their states start, and its calls so far. */
  #column!: Column;
  #start = 0;
  #calls = 0;
  #isSound = true;

  constructor(private readonly featureSet: FeatureSet) {
    const columns = [featureSet.usualColumns, ...featureSet.blocks.map((block) => block.columns)].flat();
    this.stateSize = HISTORY * columns.reduce((slots, { recurrences }) => slots + recurrences.length, 0);
  }

  /**
   * Writes each block's columns to `values`, and the recurrences' new states to `after`. It returns the volatility. A
   * feature that breaks the rules of `past` is NaN, as it is in a kernel.
   */
  compute(
    direct: Moment,
    origin: number,
    states: { readonly before: Float64Array; readonly after: Float64Array },
    values: readonly Float32Array[],
  ): number {
    [this.#before, this.#after, this.#start] = [states.before, states.after, 0];
    const mirrored = mirror(direct, origin);
    const usual = { size: 0, spread: 0, volatility: 0 };
    const [past, mirroredPast] = [pastOf(direct, usual, this.#recall), pastOf(mirrored, usual, this.#recall)];
    const { usualColumns, blocks } = this.featureSet;
    [usual.size, usual.spread, usual.volatility] = usualColumns.map((column) =>
      this.#run(column, direct, past),
    );
    for (const [block, { columns }] of blocks.entries()) {
      const row = values[block];
      for (let at = 0; at < columns.length; at++) {
        const column = columns[at];
        row[at] = column.mirrored
          ? this.#run(column, mirrored, mirroredPast)
          : this.#run(column, direct, past);
      }
    }
    return usual.volatility;
  }

  #run(column: Column, { book }: Moment, past: Past): number {
    this.#column = column;
    this.#calls = 0;
    this.#isSound = true;
    const value = Number(column.compute(book, past));
    this.#start += HISTORY * column.recurrences.length;
    return this.#isSound && this.#calls === column.recurrences.length ? value : Number.NaN;
  }

  readonly #recall: Recall = (recurrence, keep, add) => {
    const { recurrences, mayNest } = this.#column;
    const call = this.#calls++;
    if (call >= recurrences.length) return Number.NaN;
    const { kind, setting } = recurrences[call];
    this.#isSound &&= kind === recurrence.kind && setting === recurrence.setting;
    if (mayNest) this.#isSound &&= Number.isFinite(add);
    const at = this.#start + HISTORY * call;
    const before = this.#before;
    const skip = skipOf(recurrence);
    if (skip === 0) {
      this.#after[at] = nextState(before[at], keep, add);
      return this.#after[at];
    }
    const next = advance([before[at], before[at + 1], before[at + 2], before[at + 3]], keep, add);
    for (let age = 0; age < HISTORY; age++) this.#after[at + age] = next[age];
    return next[skip];
  };
}
