// Turns features into kernels. Rows are independent apart from the recurrences behind `past`, so the work goes in
// stages. A stage computes, for all rows at once, what goes into each feature's next call of `past`. recurrences.ts
// then runs those side by side, and later stages read their results.
import { type KernelOptions, type Rowwise, rowwise } from '@warpline/kernel';
import { cached } from '../kernel-cache.ts';
import { type Book, levelsOf, type Moment, mirror } from './book.ts';
import { type Feature, pastOf, type Recurrence, skipOf, type Usual } from './past.ts';
import { type Recalled, resultOf, type Slots } from './recurrences.ts';

/** A feature of the book or of the mirrored book, with its calls of `past`. */
export interface Column {
  readonly compute: Feature;
  readonly mirrored: boolean;
  readonly recurrences: readonly Recurrence[];
  /** Whether a call may depend on an earlier one, so that each needs a stage. No built-in feature's does. */
  readonly mayNest: boolean;
}

/** A column with the slots of its recurrences, and the stages that they belong to. */
interface Placed extends Column {
  readonly slots: [stage: Slots, slot: number][];
}

type Numbers = readonly number[];

/** What every stage reads of a snapshot. */
export interface Row extends Omit<Book, 'mid' | 'spread' | 'isTrade' | 'extra'>, Recalled {
  readonly bidPriceBefore: Numbers;
  readonly askPriceBefore: Numbers;
  readonly bidSizeBefore: Numbers;
  readonly askSizeBefore: Numbers;
  readonly isTrade: number;
  readonly extra: Numbers;
  /** The price about which the book is mirrored. */
  readonly origin: number;
}

/** What features are computed from, at one snapshot. */
interface View {
  readonly direct: Moment;
  readonly mirrored: Moment;
  readonly usual: Usual;
  readonly recalled: Recalled;
}

/** A column's value, and what goes into each of its calls. Only the first `known` calls have results yet. */
function run(
  { compute, mirrored, recurrences, mayNest, slots }: Placed,
  view: View,
  known: number,
): { value: number; keep: number[]; add: number[] } {
  const result = { value: 0, keep: recurrences.map(() => 0), add: recurrences.map(() => 0) };
  let [calls, isSound] = [0, true];
  const moment = mirrored ? view.mirrored : view.direct;
  const past = pastOf(moment, view.usual, ({ kind, setting }, keep, add) => {
    const call = calls++;
    if (call >= recurrences.length) return Number.NaN;
    isSound &&= kind === recurrences[call].kind && setting === recurrences[call].setting;
    // A NaN would stay in a sum for good, and a comparison could hide it.
    if (mayNest) isSound &&= Number.isFinite(add);
    result.keep[call] = keep;
    result.add[call] = add;
    return call < known ? resultOf(view.recalled, ...slots[call]) : add;
  });
  const value = Number(compute(moment.book, past));
  result.value = isSound && calls === recurrences.length ? value : Number.NaN;
  return result;
}

const valuesOf = (columns: readonly Placed[], view: View): number[] =>
  columns.map((column) => run(column, view, column.recurrences.length).value);

/** A row as features see it. */
export function momentOf(row: Omit<Row, keyof Recalled>, extraColumns: readonly string[]): Moment {
  const book = {
    ...row,
    ...levelsOf(row.bidPrice, row.askPrice, row.bidSize, row.askSize),
    isTrade: row.isTrade > 0,
    extra: Object.fromEntries(extraColumns.map((name, at) => [name, row.extra[at]])),
  };
  return {
    book,
    before: levelsOf(row.bidPriceBefore, row.askPriceBefore, row.bidSizeBefore, row.askSizeBefore),
  };
}

function viewOf(row: Row, usualColumns: readonly Placed[], extraColumns: readonly string[]): View {
  const direct = momentOf(row, extraColumns);
  const view = {
    direct,
    mirrored: mirror(direct, row.origin),
    usual: { size: 0, spread: 0, volatility: 0 },
    recalled: row,
  };
  const [size, spread, volatility] = valuesOf(usualColumns, view);
  return { ...view, usual: { size, spread, volatility } };
}

/** Which of a column's calls a stage serves. */
const callsIn = (stage: number, { recurrences, mayNest }: Column): number[] =>
  [...recurrences.keys()].filter((call) => stage === (mayNest ? call : 0));

/** A stage gives the terms of some slots. */
interface Stage extends Slots {
  readonly kernel: Rowwise<Row, { keep: number[]; add: number[] }>;
}

/** The columns to compute. */
interface Plan {
  /** Those of `Usual`, in its order. */
  readonly usual: readonly Column[];
  /** Agitation and efficiency. */
  readonly regime: readonly Column[];
  readonly blocks: readonly (readonly Column[])[];
  readonly extraColumns: readonly string[];
}

/** The kernels of a set of features. Run the stages in order, each followed by its recurrences, and then the rest. */
export class FeatureKernels {
  readonly stages: Stage[] = [];
  /** For each slot, which element of its history is its result. */
  readonly skips: number[] = [];
  readonly blocks: readonly Rowwise<Row, { values: number[] }>[];
  /** The volatility, and how far the market is trending, ranging and volatile. */
  readonly regime: Rowwise<Row, { sigma: number; shares: number[] }>;

  /** `cacheKey` must determine the plan. A user's code can change at any time, so a plan with some has none. */
  constructor(
    plan: Plan,
    private readonly cacheKey?: string,
  ) {
    const place = (columns: readonly Column[]): Placed[] =>
      columns.map((column) => ({ ...column, slots: [] }));
    const [usual, regime, blocks] = [place(plan.usual), place(plan.regime), plan.blocks.map(place)];
    const { extraColumns } = plan;

    this.#addStage(usual, 0, usual, extraColumns);
    const all = [...regime, ...blocks.flat()];
    for (let stage = 0; all.some((column) => callsIn(stage, column).length > 0); stage++) {
      this.#addStage(
        all.filter((column) => callsIn(stage, column).length > 0),
        stage,
        usual,
        extraColumns,
      );
    }
    this.blocks = blocks.map((columns, block) =>
      rowwise(
        (row: Row) => ({ values: valuesOf(columns, viewOf(row, usual, extraColumns)) }),
        this.#options(`block ${block}`),
      ),
    );
    this.regime = rowwise((row: Row) => {
      const view = viewOf(row, usual, extraColumns);
      const [agitation, efficiency] = valuesOf(regime, view);
      const volatile = Math.min(Math.max(agitation - 1, 0), 1);
      return {
        sigma: view.usual.volatility,
        shares: [(1 - volatile) * efficiency, (1 - volatile) * (1 - efficiency), volatile],
      };
    }, this.#options('regime'));
  }

  #options(part: string): KernelOptions {
    return this.cacheKey === undefined
      ? { name: 'features' }
      : cached('features', `${part} ${this.cacheKey}`);
  }

  #addStage(
    columns: readonly Placed[],
    stage: number,
    usual: readonly Placed[],
    extraColumns: readonly string[],
  ): void {
    const from = this.skips.length;
    const calls = columns.map((column) => callsIn(stage, column));
    const own = { from, to: from + calls.flat().length };
    for (const [at, { slots, recurrences }] of columns.entries()) {
      for (const call of calls[at]) slots.push([own, this.skips.push(skipOf(recurrences[call])) - 1]);
    }
    const kernel = rowwise(
      (row: Row) => {
        const view = viewOf(row, usual, extraColumns);
        const [keep, add]: number[][] = [[], []];
        for (let at = 0; at < columns.length; at++) {
          const result = run(columns[at], view, stage);
          for (const call of calls[at]) {
            keep.push(result.keep[call]);
            add.push(result.add[call]);
          }
        }
        return { keep, add };
      },
      this.#options(`stage ${from}`),
    );
    this.stages.push({ ...own, kernel });
  }
}
