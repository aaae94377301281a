// Turns features into kernels. Rows are independent apart from the recurrences behind `past`, so the work goes in
// stages. A stage computes, for all rows at once, what goes into each feature's next call of `past`. A scan then runs
// those recurrences side by side, and later stages read its results.
import { type KernelOptions, type Rowwise, rowwise, scan } from '@warpline/kernel';
import { cached } from '../kernel-cache.ts';
import { type Book, levelsOf, type Moment, mirror } from './book.ts';
import { advance, type Feature, pastOf, type Recurrence, skipOf, type Usual } from './past.ts';

/** A feature of the book or of the mirrored book, with its calls of `past`. */
export interface Column {
  readonly compute: Feature;
  readonly mirrored: boolean;
  readonly recurrences: readonly Recurrence[];
}

/** A column with the places of its recurrences' results in `recalled`. */
interface Placed extends Column {
  readonly slots: number[];
}

type Numbers = readonly number[];

/** What every stage reads of a snapshot. */
export interface Row extends Omit<Book, 'mid' | 'spread' | 'isTrade' | 'extra'> {
  readonly bidPriceBefore: Numbers;
  readonly askPriceBefore: Numbers;
  readonly bidSizeBefore: Numbers;
  readonly askSizeBefore: Numbers;
  readonly isTrade: number;
  readonly extra: Numbers;
  /** The price about which the book is mirrored. */
  readonly origin: number;
  /** The results of the stages so far. */
  readonly recalled: Numbers;
}

/** What features are computed from, at one snapshot. */
interface View {
  readonly direct: Moment;
  readonly mirrored: Moment;
  readonly usual: Usual;
  readonly recalled: Numbers;
}

/** A column's value, and what goes into its call number `wanted`. Only the calls before that one have results yet. */
function run(
  { compute, mirrored, recurrences, slots }: Placed,
  view: View,
  wanted: number,
): { value: number; keep: number; add: number } {
  const result = { value: 0, keep: 0, add: 0 };
  let [calls, isAsTraced] = [0, true];
  const moment = mirrored ? view.mirrored : view.direct;
  const past = pastOf(moment, view.usual, ({ kind, setting }, keep, add) => {
    const call = calls++;
    if (call >= slots.length) return Number.NaN;
    isAsTraced &&= kind === recurrences[call].kind && setting === recurrences[call].setting;
    if (call === wanted) [result.keep, result.add] = [keep, add];
    return call < wanted ? view.recalled[slots[call]] : add;
  });
  const value = Number(compute(moment.book, past));
  result.value = isAsTraced && calls === slots.length ? value : Number.NaN;
  return result;
}

const valuesOf = (columns: readonly Placed[], view: View): number[] =>
  columns.map((column) => run(column, view, column.slots.length).value);

function viewOf(row: Row, usualColumns: readonly Placed[], extraColumns: readonly string[]): View {
  const book = {
    ...row,
    ...levelsOf(row.bidPrice, row.askPrice, row.bidSize, row.askSize),
    isTrade: row.isTrade > 0,
    extra: Object.fromEntries(extraColumns.map((name, at) => [name, row.extra[at]])),
  };
  const direct = {
    book,
    before: levelsOf(row.bidPriceBefore, row.askPriceBefore, row.bidSizeBefore, row.askSizeBefore),
  };
  const view = {
    direct,
    mirrored: mirror(direct, row.origin),
    usual: { size: 0, spread: 0, volatility: 0 },
    recalled: row.recalled,
  };
  const [size, spread, volatility] = valuesOf(usualColumns, view);
  return { ...view, usual: { size, spread, volatility } };
}

/** Runs recurrences, each in a lane of its own. */
export const recur = scan(
  ({ history, skip }: { history: number[]; skip: number }, { keep, add }: { keep: number; add: number }) => {
    const next = advance(history, keep, add);
    return { state: { history: next, skip }, recalled: next[skip] };
  },
  cached('recur'),
);

/** A stage fills the slots from `from` up to `to`. */
interface Stage {
  readonly from: number;
  readonly to: number;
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

/** The kernels of a set of features. Run the stages in order, each followed by `recur`, and then the rest. */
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
    for (let call = 0; all.some(({ recurrences }) => call < recurrences.length); call++) {
      this.#addStage(
        all.filter(({ recurrences }) => call < recurrences.length),
        call,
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
    call: number,
    usual: readonly Placed[],
    extraColumns: readonly string[],
  ): void {
    const from = this.skips.length;
    for (const { slots, recurrences } of columns) slots.push(this.skips.push(skipOf(recurrences[call])) - 1);
    const kernel = rowwise(
      (row: Row) => {
        const view = viewOf(row, usual, extraColumns);
        const calls = columns.map((column) => run(column, view, call));
        return { keep: calls.map(({ keep }) => keep), add: calls.map(({ add }) => add) };
      },
      this.#options(`stage ${from}`),
    );
    this.stages.push({ from, to: this.skips.length, kernel });
  }
}
