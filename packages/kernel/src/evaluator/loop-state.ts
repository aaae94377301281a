// What a loop carries from one iteration to the next, in variables of the IR.
import { Diagnostic } from '../errors.ts';
import type { Variable } from '../ir/ir.ts';
import { type Range, spanning } from '../ir/range.ts';
import { integerTypeFor } from './arithmetic.ts';
import { Carrier } from './carriers.ts';
import type { Context } from './context.ts';
import { type Bounds, boundsOf, type Counter, furthestValue } from './counters.ts';
import type { Cell, Condition, Numeric, Term } from './terms.ts';

/** Refuses something that a loop can do only if it is unrolled. The loop then tries that. */
export class NeedsUnrolling extends Diagnostic {}

interface Counted extends Bounds {
  readonly counter: Counter;
  readonly variable: Variable;
  /** The counter's range once the loop has ended. */
  readonly finalRange: Range;
}

export class LoopState {
  /** When the loop began. */
  readonly start: number;
  readonly #context: Context;
  readonly #carriers = new Map<Cell, Carrier>();
  #counted?: Counted;
  /** The counter at the start of the current pass. */
  #count: Numeric = 0;
  /** Whether the current pass has found that an assumption was wrong. */
  #isWrong = false;

  constructor(context: Context, counter?: Counter) {
    this.#context = context;
    this.start = context.now();
    const bounds = boundsOf(context, counter);
    if (!counter || !bounds) return;
    const { min, max } = bounds.range;
    const finalRange = spanning(min, max, min + counter.step, max + counter.step);
    this.#counted = { ...bounds, counter, finalRange, variable: { type: integerTypeFor(finalRange) } };
  }

  get maxIterations(): number {
    return this.#counted?.maxIterations ?? Infinity;
  }

  /** Returns the counter, if there is one. */
  loadInLoop(): Numeric | undefined {
    this.#isWrong = false;
    this.#load(this.#counted?.range);
    this.#count = this.#counted?.counter.cell.term as Numeric;
    return this.#count;
  }

  loadAfterLoop(): void {
    this.#load(this.#counted?.finalRange);
  }

  /** Saves what the cells hold, where the variables are wide enough for it. */
  save(): void {
    const { builder, math } = this.#context;
    for (const [cell, carrier] of this.#carriers) {
      if (carrier.widen(cell.term)) this.#isWrong = true;
      else carrier.save(cell.term);
    }
    if (!this.#counted) return;
    const { variable, counter } = this.#counted;
    builder.write(variable, math.as(variable.type, counter.cell.term as Numeric));
  }

  /**
   * Confirms that the counter has taken this many steps in the current iteration, and cannot leave its range.
   */
  confirmCounter(steps: 0 | 1): void {
    if (!this.#counted) return;
    const { math } = this.#context;
    const { counter, range } = this.#counted;
    const { step, cell } = counter;
    // Equal computations give the very same value.
    const moved = [math.combine('add', this.#count, step), math.combine('sub', this.#count, -step)];
    const furthest = furthestValue(this.#context, counter);
    const isAsExpected = steps === 0 ? cell.term === this.#count : moved.includes(cell.term as Numeric);
    if (isAsExpected && (step > 0 ? furthest <= range.max : furthest >= range.min)) return;
    this.#counted = undefined;
    this.#isWrong = true;
  }

  /**
   * Checks on indices are dropped on the strength of the counter's range, so no test may let it out, however
   * odd. For an ordinary test, this is known to hold and costs nothing.
   */
  checkCounter(goesOn: Condition): void {
    if (!this.#counted) return;
    const { builder, math } = this.#context;
    const { counter, range } = this.#counted;
    const count = counter.cell.term as Numeric;
    const isInRange =
      counter.step > 0 ? math.compare('lt', count, range.max + 1) : math.compare('le', range.min, count);
    builder.check(math.or(math.not(goesOn), isInRange), 'indexOutOfRange');
  }

  /** Takes account of what a pass assigned to. Returns whether another pass is needed. */
  widen(assignments: ReadonlyMap<Cell, Term>): boolean {
    for (const [cell, term] of assignments) {
      if (this.#carriers.has(cell) || cell === this.#counted?.counter.cell || Object.is(term, cell.term))
        continue;
      const carrier = new Carrier(this.#context, this.start);
      carrier.widen(cell.term);
      carrier.widen(term);
      this.#carriers.set(cell, carrier);
      this.#isWrong = true;
    }
    return this.#isWrong;
  }

  #load(counterRange?: Range): void {
    const context = this.#context;
    for (const [cell, carrier] of this.#carriers) context.assign(cell, carrier.load());
    if (this.#counted)
      context.assign(this.#counted.counter.cell, context.builder.read(this.#counted.variable, counterRange));
  }
}
