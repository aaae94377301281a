// Keeps a term in variables of the IR, so that it can pass from one iteration of a loop to the next.
import { reject } from '../errors.ts';
import type { Type, Variable } from '../ir/ir.ts';
import { isWhole } from './arithmetic.ts';
import { type AnyArray, elementsOf, lengthOf, listOf } from './arrays.ts';
import type { Context } from './context.ts';
import { NeedsUnrolling } from './loop-state.ts';
import { entriesOf, keysOf, structOf } from './properties.ts';
import {
  alternativesOf,
  type Condition,
  is,
  isArray,
  isCondition,
  isNumeric,
  NEVER,
  type Numeric,
  type Struct,
  type Term,
} from './terms.ts';

/** Holds the terms of one class: numbers, booleans, one particular term, or copies of one shape. */
interface Slot {
  accepts(term: Term): boolean;
  /** Makes room for a term that it accepts. Returns whether it had to. */
  widen(term: Term): boolean;
  save(term: Term): void;
  load(): Term;
}

function scalarSlot({ builder, math }: Context, first: Numeric | Condition): Slot {
  const typeFor = (term: Term): Type =>
    isCondition(term) ? 'bool' : isWhole(term as Numeric) ? 'i64' : math.float;
  let variable: Variable = { type: typeFor(first) };
  return {
    accepts: isCondition(first) ? isCondition : isNumeric,
    widen(term) {
      if (variable.type !== 'i64' || typeFor(term) === 'i64') return false;
      variable = { type: math.float };
      return true;
    },
    save: (term) => builder.write(variable, math.as(variable.type, term as Numeric)),
    load: () => builder.read(variable),
  };
}

/** A term from before the loop, or a primitive, needs no variable: it is the same in every iteration. */
const constantSlot = (only: Term): Slot => ({
  accepts: (term) => term === only,
  widen: () => false,
  save() {},
  load: () => only,
});

// Nothing else may refer to a copy, or an assignment through one name would be missed by the other.
const COPY = {
  isCopy: true,
  refuseChange: () =>
    reject(
      'an array or object that a loop has replaced cannot be changed. Change the original in place, or copy this one first, as in [...array]',
    ),
};

/** An array or object that an iteration made is carried as a copy of its contents. */
function copySlot(context: Context, start: number, first: AnyArray | Struct): Slot {
  const shapeOf = (term: Term): unknown =>
    isArray(term) ? lengthOf(term) : is(term, 'struct') && term.keys.term;
  const partsOf = (term: Term): Term[] =>
    isArray(term) ? elementsOf(context, term) : entriesOf(context, term).map(([, part]) => part);
  const shape = shapeOf(first);
  if (typeof shape === 'object')
    throw new NeedsUnrolling(
      'an array or object whose size depends on a branch cannot outlive its iteration. Give it a fixed size',
    );
  const keys = isArray(first) ? undefined : keysOf(context, first);
  const carriers = Array.from(
    { length: keys?.length ?? (shape as number) },
    () => new Carrier(context, start),
  );
  return {
    accepts: (term) =>
      isMadeSince(start, term) &&
      shapeOf(term) === shape &&
      (!isArray(term) || term.type === (first as AnyArray).type),
    widen: (term) =>
      partsOf(term)
        .map((part, index) => carriers[index].widen(part))
        .includes(true),
    save(term) {
      for (const [index, part] of partsOf(term).entries()) carriers[index].save(part);
    },
    load() {
      const parts = carriers.map((carrier) => carrier.load());
      return keys
        ? structOf(
            context,
            keys.map((key, index) => [key, parts[index]]),
            COPY,
          )
        : listOf(context, parts, { ...COPY, type: (first as AnyArray).type });
    },
  };
}

const isMadeSince = (start: number, term: Term): boolean =>
  is(term, 'list', 'vector', 'struct', 'closure') && term.birth > start;

export class Carrier {
  /** Each slot has a variable that says whether it is the one in use. */
  readonly #guards = new Map<Slot, Variable>();

  /** `start` is when the loop began. */
  constructor(
    private readonly context: Context,
    private readonly start: number,
  ) {}

  /** Makes room for a term. Returns whether it had to. */
  widen(given: Term): boolean {
    this.context.spend();
    const slotsBefore = this.#guards.size;
    const widened = alternativesOf(given).map(({ term }) => this.#slotFor(term).widen(term));
    return widened.includes(true) || this.#guards.size > slotsBefore;
  }

  save(given: Term): void {
    const { builder, math } = this.context;
    for (const [slot, variable] of this.#guards) {
      const held = alternativesOf(given).filter(({ term }) => slot.accepts(term));
      builder.write(
        variable,
        held.reduce<Condition>((any, { guard }) => math.or(any, guard), false),
      );
      for (const { guard, term } of held)
        this.context.branch(held.length === 1 || guard, () => void slot.save(term));
    }
  }

  load(): Term {
    const alternatives = [...this.#guards].map(([slot, variable]) => ({
      guard: this.context.builder.read(variable),
      term: slot.load(),
    }));
    if (alternatives.length === 0) return NEVER;
    return alternatives.length === 1 ? alternatives[0].term : { kind: 'union', alternatives };
  }

  #slotFor(term: Term): Slot {
    const slot = [...this.#guards.keys()].find((each) => each.accepts(term)) ?? this.#newSlot(term);
    if (!this.#guards.has(slot)) this.#guards.set(slot, { type: 'bool' });
    return slot;
  }

  #newSlot(term: Term): Slot {
    if (isNumeric(term) || isCondition(term)) return scalarSlot(this.context, term);
    if (!isMadeSince(this.start, term)) return constantSlot(term);
    // Its position in the tensor means nothing on the paths that did not choose it, so it could not be read
    // there.
    if (is(term, 'vector') && term.refuseChange)
      reject('a long part of a tensor cannot outlive the iteration that chose it. Keep its index instead');
    if (is(term, 'list', 'vector', 'struct')) return copySlot(this.context, this.start, term);
    throw new NeedsUnrolling(
      'a function that is made in a loop cannot outlive its iteration. Define it outside the loop',
    );
  }
}
