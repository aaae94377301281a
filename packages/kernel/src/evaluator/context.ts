// The state of one partial evaluation, and how it goes down both sides of a branch that is decided at run
// time.
import { reject } from '../errors.ts';
import { Builder, type Fragment } from '../ir/builder.ts';
import type { FaultCause, FloatType, Type, Variable } from '../ir/ir.ts';
import { MAX_EVALUATION_STEPS } from '../limits.ts';
import type { Captured } from '../reader/capture.ts';
import type { Location } from '../reader/location.ts';
import { Arithmetic } from './arithmetic.ts';
import {
  type Alternative,
  alternativesOf,
  type Cell,
  type Condition,
  is,
  isCondition,
  isNullish,
  isNumeric,
  NEVER,
  type Numeric,
  type Term,
} from './terms.ts';

/** What some code would do, if it ran: its instructions, its result, and its assignments to older cells. */
export interface Effects<Result> {
  readonly fragment: Fragment;
  readonly result: Result;
  readonly assignments: Map<Cell, Term>;
}

/** One pass over the body of a loop that is not being unrolled. */
export interface Pass {
  readonly outer?: Pass;
  /** When the loop began. */
  readonly start: number;
  /** The loop's counter, if it has one. */
  count?: Numeric;
  /** An early pass may see `undefined` in a variable that the iteration before it would have set. */
  readonly forgivesUndefined: boolean;
  hasUsedUndefined: boolean;
}

/**
 * How each long array must be stored, by its site. It is learnt by trying, and outlasts a restart.
 */
export type StorageHints = Map<string, Type | 'cells'>;

/** Thrown to evaluate the function again at once, after a hint has changed. */
export class Restart extends Error {}

export class Context {
  readonly builder = new Builder();
  readonly math: Arithmetic;
  /** The terms made from captured values, so that each keeps its identity. */
  readonly imports = new Map<Captured, Term>();
  /** The calls that are being evaluated, from the outermost. */
  readonly calls: Location[] = [];
  /** The iterations that the row's loops have run. */
  readonly iterations: Variable = { type: 'i32' };
  /** How many branches and loops around the current code are decided at run time. */
  dynamicDepth = 0;
  /** The innermost pass that is under way. */
  pass?: Pass;
  /** Whether a hint has changed since evaluation began, so that it must be done again. */
  isOutdated = false;
  /** The sites of loops that proved too long to unroll, so that no time goes on trying again. */
  readonly rolledLoops = new Set<string>();
  /** The work done so far. */
  steps = 0;
  #clock = 0;
  /** The terms that older cells had before the code that is being tried assigned to them. */
  #journal?: { readonly start: number; readonly previous: Map<Cell, Term> };

  constructor(
    float: FloatType,
    readonly hints: StorageHints,
  ) {
    this.math = new Arithmetic(this.builder, float);
  }

  /** The time that orders births. */
  now(): number {
    return this.#clock++;
  }

  /** Names a place in the program, by the calls that lead to it and any further details. */
  site(...details: unknown[]): string {
    return `${this.calls.map(({ node }) => node.start)} ${details}`;
  }

  /** Counts work, so that no function can keep the compiler busy for long. */
  spend(steps = 1): void {
    this.steps += steps;
    if (this.steps > MAX_EVALUATION_STEPS) {
      reject(
        `compiling takes more than ${MAX_EVALUATION_STEPS} steps. Compute large constants outside the function, and use loops in place of recursion`,
      );
    }
  }

  cell(term: Term, birth: number = this.now()): Cell {
    return { term, birth };
  }

  assign(cell: Cell, term: Term): void {
    const journal = this.#journal;
    if (journal && cell.birth < journal.start && !journal.previous.has(cell))
      journal.previous.set(cell, cell.term);
    cell.term = term;
  }

  /** Evaluates some code, and then takes back all that it did. */
  attempt<Result>(evaluate: () => Result): Effects<Result> {
    const outer = this.#journal;
    const previous = new Map<Cell, Term>();
    this.#journal = { start: this.now(), previous };
    try {
      const [fragment, result] = this.builder.fragment(evaluate);
      return {
        fragment,
        result,
        assignments: new Map([...previous.keys()].map((cell) => [cell, cell.term])),
      };
    } finally {
      for (const [cell, term] of previous) cell.term = term;
      this.#journal = outer;
    }
  }

  /** As `attempt`, for code that may or may not run. */
  attemptDynamic<Result>(evaluate: () => Result): Effects<Result> {
    this.dynamicDepth++;
    try {
      return this.attempt(evaluate);
    } finally {
      this.dynamicDepth--;
    }
  }

  attemptPass<Result>(pass: Pass, evaluate: () => Result): Effects<Result> {
    this.pass = pass;
    try {
      return this.attemptDynamic(evaluate);
    } finally {
      this.pass = pass.outer;
    }
  }

  /** Makes an attempt happen after all. */
  commit({ fragment, assignments }: Effects<unknown>): void {
    this.builder.inline(fragment);
    for (const [cell, term] of assignments) this.assign(cell, term);
  }

  /** `condition ? whenTrue() : whenFalse()`. */
  branch(condition: Condition, whenTrue: () => Term, whenFalse: () => Term = () => undefined): Term {
    if (typeof condition === 'boolean') return condition ? whenTrue() : whenFalse();
    const [yes, no] = [this.attemptDynamic(whenTrue), this.attemptDynamic(whenFalse)];
    this.builder.appendIf(condition, yes.fragment.block);
    this.builder.appendIf(this.builder.op.not(condition), no.fragment.block);
    for (const cell of new Set([...yes.assignments.keys(), ...no.assignments.keys()])) {
      const [a, b] = [yes, no].map(({ assignments }) =>
        assignments.has(cell) ? assignments.get(cell) : cell.term,
      );
      this.assign(cell, this.merge(condition, a, b));
    }
    return this.merge(condition, yes.result, no.result);
  }

  /**
   * `condition ? a : b`. Arrays and objects keep their identity, so a later assignment reaches the right one.
   */
  merge(condition: Condition, a: Term, b: Term): Term {
    if (typeof condition === 'boolean') return condition ? a : b;
    if (Object.is(a, b) || b === NEVER) return a;
    if (a === NEVER) return b;
    const { math } = this;
    if (isNumeric(a) && isNumeric(b)) return math.select(condition, a, b);
    if (isCondition(a) && isCondition(b)) return math.selectCondition(condition, a, b);

    const [left, right] = [a, b].map(
      (side) => new Map(alternativesOf(side).map((each) => [classOf(each.term), each])),
    );
    this.spend(left.size + right.size);
    const alternatives = [...new Set([...left.keys(), ...right.keys()])].map((key): Alternative => {
      const [x, y] = [left, right].map((side): Alternative => side.get(key) ?? { guard: false, term: NEVER });
      return {
        guard: math.selectCondition(condition, x.guard, y.guard),
        term: this.merge(condition, x.term, y.term),
      };
    });
    return { kind: 'union', alternatives };
  }

  /** Applies `use` to a term, or to each of its alternatives in a branch of its own. */
  forEachAlternative(term: Term, use: (term: Term) => Term): Term {
    if (term === NEVER) return NEVER;
    if (is(term, 'unusable')) reject(term.reason);
    if (!is(term, 'union')) return use(term);
    let result: Term = NEVER;
    for (const { guard, term: alternative } of term.alternatives) {
      const used = this.branch(
        guard,
        () => this.forEachAlternative(alternative, use),
        () => NEVER,
      );
      result = this.merge(guard, used, result);
    }
    return result;
  }

  /**
   * The same, where `use` refuses `undefined` and `null`. A variable that only some paths assign to may never
   * be undefined in practice, so that is left to run time.
   */
  forEachDefined(given: Term, use: (term: Term) => Term): Term {
    return this.forEachAlternative(given, (term) => {
      if (!isNullish(term)) return use(term);
      if (term === given) {
        if (!this.pass?.forgivesUndefined) return use(term);
        this.pass.hasUsedUndefined = true;
      }
      this.builder.check(false, 'functionThrew');
      return NEVER;
    });
  }

  /** Raises a fault, if this point is reached. Where it always would be, it refuses the program instead. */
  fail(cause: FaultCause, message: string): void {
    if (this.dynamicDepth === 0) reject(message);
    this.builder.check(false, cause);
  }
}

const [NUMBERS, BOOLEANS] = [Symbol('numbers'), Symbol('booleans')];

/** Terms of the same class share one alternative of a union. */
const classOf = (term: Term): unknown => (isNumeric(term) ? NUMBERS : isCondition(term) ? BOOLEANS : term);
