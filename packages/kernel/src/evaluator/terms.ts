// What an expression evaluates to. All but a `Value` is known while compiling, and leaves no trace in the
// program.
import type { Value } from '../ir/ir.ts';
import type { Native, Primitive, Unusable } from '../reader/capture.ts';
import type { FunctionNode } from '../reader/parse.ts';
import type { Context } from './context.ts';
import type { Scope } from './scope.ts';

/** What a path gives when it never gives anything, because it has thrown or has not yet returned. */
export const NEVER = { kind: 'never' } as const;

/** A number, known now or at run time. */
export type Numeric = number | Value;
/** A boolean, known now or at run time. */
export type Condition = boolean | Value;

/** A place that can be assigned to: a variable, an element or a property. Only `Context` changes its term. */
export interface Cell {
  term: Term;
  /** When it was made, by the context's clock. */
  readonly birth: number;
}

interface Container {
  readonly birth: number;
  /** Set if it cannot be changed, and called at any attempt. */
  readonly refuseChange?: () => never;
  /** Whether it stands for an original that a loop carried into its next iteration. */
  readonly isCopy?: boolean;
}

interface ArrayLike extends Container {
  /** `Array`, or a typed array's class. */
  readonly type: unknown;
  readonly length: Cell;
}

/** An array with a cell for each element. */
export interface List extends ArrayLike {
  readonly kind: 'list';
  readonly cells: Cell[];
  /** Whether it is the row of a tensor with one column, which may stand for its only element. */
  readonly isScalar?: boolean;
}

/** A long array of numbers or booleans in memory, or a long part of a tensor. */
export interface Vector extends ArrayLike {
  readonly kind: 'vector';
  readonly capacity: number;
  /** The index must be in range. */
  get(index: Numeric): Term;
  set(index: Numeric, term: Term): void;
}

export interface Struct extends Container {
  readonly kind: 'struct';
  readonly cells: Map<string, Cell>;
  /** Its enumerable keys, as JSON. A cell, because a branch may add one. */
  readonly keys: Cell;
  /** If set, reading a property that it lacks is an error, which says this. */
  readonly describeMissing?: (key: string) => string;
}

export interface Closure {
  readonly kind: 'closure';
  readonly birth: number;
  readonly node: FunctionNode;
  readonly scope: Scope;
}

export interface Builtin {
  readonly kind: 'builtin';
  call(context: Context, parameters: Term[], self: Term): Term;
}

export interface Alternative {
  readonly guard: Condition;
  readonly term: Term;
}

/**
 * One of several terms, chosen at run time by whichever guard holds. At most one is a number, and one a
 * boolean.
 */
export interface Union {
  readonly kind: 'union';
  readonly alternatives: readonly Alternative[];
}

export type Term =
  Primitive | Value | List | Vector | Struct | Closure | Builtin | Union | Native | Unusable | typeof NEVER;

export const is = <Kind extends string>(
  term: Term,
  ...kinds: Kind[]
): term is Extract<Term, { kind: Kind }> =>
  typeof term === 'object' && term !== null && kinds.includes(term.kind as Kind);

export const isRuntime = (term: Term): term is Value =>
  typeof term === 'object' && term !== null && 'id' in term;
export const isNumeric = (term: Term): term is Numeric =>
  typeof term === 'number' || (isRuntime(term) && term.type !== 'bool');
export const isCondition = (term: Term): term is Condition =>
  typeof term === 'boolean' || (isRuntime(term) && term.type === 'bool');
export const isArray = (term: Term): term is List | Vector => is(term, 'list', 'vector');
export const isNullish = (term: Term): term is null | undefined => term === null || term === undefined;
export const isCallable = (term: Term): boolean =>
  is(term, 'closure', 'builtin') || (is(term, 'native') && typeof term.value === 'function');

export const alternativesOf = (term: Term): readonly Alternative[] => {
  if (term === NEVER) return [];
  return is(term, 'union') ? term.alternatives : [{ guard: true, term }];
};

export const builtin = (call: Builtin['call']): Builtin => ({ kind: 'builtin', call });

/** What `typeof` gives. */
export function typeOf(term: Term): string {
  if (isRuntime(term)) return term.type === 'bool' ? 'boolean' : 'number';
  return isCallable(term) ? 'function' : typeof term;
}

/** A term in the words of an error message. */
export function describe(term: Term): string {
  if (isNullish(term)) return `${term}`;
  if (is(term, 'union'))
    return term.alternatives.map((alternative) => describe(alternative.term)).join(' or ');
  if (isArray(term)) return 'an array';
  return typeOf(term) === 'object' ? 'an object' : `a ${typeOf(term)}`;
}
