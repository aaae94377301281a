// Variables, and the state of one call.
import type { AnyNode } from 'acorn';
import { reject } from '../errors.ts';
import type { Captured, CapturedFunction, Unusable } from '../reader/capture.ts';
import { declaredBy } from '../reader/names.ts';
import type { Source } from '../reader/parse.ts';
import { listOf } from './arrays.ts';
import type { Context } from './context.ts';
import { keyList, structOf } from './properties.ts';
import type { Cell, Term } from './terms.ts';

/**
 * Something that `break`, `continue` or `return` jumps to. Its flag is set while such a jump is under way.
 */
export interface JumpTarget {
  readonly kind: 'break' | 'continue' | 'return';
  /** The empty label is that of a jump with none. */
  readonly labels: readonly string[];
  readonly flag: Cell;
}

/** One call of a function. */
export interface Frame {
  readonly result: Cell;
  /** The targets around the current statement, from the outermost. */
  readonly targets: JumpTarget[];
}

const UNINITIALIZED: Unusable = {
  kind: 'unusable',
  reason: 'this variable is used before its declaration. Move the declaration up',
};
const CAPTURED =
  'cannot be changed, because it is captured and all rows share it. Copy it into a local variable, or return the new value as an output';
/** Captured values are older than all that the evaluator makes, whenever they are first used. */
const BEFORE_ALL = -1;

export class Scope {
  readonly #cells = new Map<string, Cell>();

  constructor(
    readonly context: Context,
    /** The function whose text holds this scope. */
    readonly owner: CapturedFunction,
    readonly frame: Frame,
    private readonly parent?: Scope,
  ) {}

  get source(): Source {
    return this.owner.source;
  }

  /** The scope of a block, a loop or a switch. */
  enter(node: AnyNode): Scope {
    const names = declaredBy(node);
    if (names.length === 0) return this;
    const scope = new Scope(this.context, this.owner, this.frame, this);
    for (const name of names) scope.declare(name, UNINITIALIZED);
    return scope;
  }

  /** The scope of a call of a function that was made in this scope. */
  enterCall(): Scope {
    return new Scope(this.context, this.owner, { result: this.context.cell(undefined), targets: [] }, this);
  }

  /** Each iteration of a `for` loop has its own copy of the loop's variables, which closures can tell. */
  copy(): Scope {
    const scope = new Scope(this.context, this.owner, this.frame, this.parent);
    for (const [name, { term }] of this.#cells) scope.declare(name, term);
    return scope;
  }

  declare(name: string, term: Term): void {
    this.#cells.set(name, this.context.cell(term));
  }

  /** The cell of a variable that is not captured. */
  find(name: string): Cell | undefined {
    return this.#cells.get(name) ?? this.parent?.find(name);
  }

  read(name: string): Term {
    const cell = this.find(name);
    return cell ? cell.term : toTerm(this.context, this.owner.variables.get(name));
  }

  write(name: string, term: Term): void {
    this.context.assign(this.find(name) ?? reject(`\`${name}\` ${CAPTURED}`), term);
  }
}

/** The term for a captured value. */
export function toTerm(context: Context, captured: Captured): Term {
  if (
    typeof captured !== 'object' ||
    captured === null ||
    captured.kind === 'native' ||
    captured.kind === 'unusable'
  )
    return captured;
  const known = context.imports.get(captured);
  if (known) return known;
  if (captured.kind === 'function') {
    const scope = new Scope(context, captured, { result: context.cell(undefined), targets: [] });
    return context.imports
      .set(captured, { kind: 'closure', birth: BEFORE_ALL, node: captured.source.node, scope })
      .get(captured);
  }
  // The container is recorded before its contents, which may refer back to it.
  const traits = { birth: BEFORE_ALL, refuseChange: () => reject(`this ${captured.kind} ${CAPTURED}`) };
  if (captured.kind === 'array') {
    const list = listOf(context, Array(captured.elements.length).fill(undefined), {
      ...traits,
      type: captured.type,
    });
    context.imports.set(captured, list);
    for (const [index, element] of captured.elements.entries())
      list.cells[index].term = toTerm(context, element);
    return list;
  }
  const struct = structOf(context, [], traits);
  context.imports.set(captured, struct);
  struct.keys.term = keyList(captured.ownKeys ?? []);
  for (const [key, property] of captured.properties)
    struct.cells.set(key, context.cell(toTerm(context, property), BEFORE_ALL));
  return struct;
}
