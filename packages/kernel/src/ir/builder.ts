// Appends instructions to blocks. It simplifies them on the way, and reuses a value that is already computed.
import { reject } from '../errors.ts';
import { MAX_BLOCK_DEPTH, MAX_INSTRUCTIONS } from '../limits.ts';
import {
  type Block,
  type FaultCause,
  type Instruction,
  isConstant,
  isInteger,
  type Loop,
  loadedType,
  type Memory,
  type Parameter,
  type Type,
  type Value,
  type Variable,
} from './ir.ts';
import { OPERATIONS, type OperationName } from './operations.ts';
import { contains, isBounded, type Range, rangeOfType, spanning, UNBOUNDED } from './range.ts';

/** A plain number or boolean takes the type of the operands beside it. */
export type Operand = Value | number | boolean;

/** A function for each operation, which appends it and returns its result. */
export type Operators = Readonly<Record<OperationName, (...operands: Operand[]) => Value>>;

/** A block that is not yet part of the program, and the values in it that can be reused. */
export interface Fragment {
  readonly block: Block;
  readonly known: Map<string, unknown>;
}

const CONVERSIONS = { f32: 'toF32', f64: 'toF64', i32: 'toI32', i64: 'toI64' } as const;

export class Builder {
  readonly op = Object.fromEntries(
    Object.keys(OPERATIONS).map((name) => [
      name,
      (...operands: Operand[]) => this.#compute(name as OperationName, operands),
    ]),
  ) as Operators;

  /** How many instructions it has appended, less those that were discarded. */
  size = 0;
  #nextId = 0;
  readonly #constants = new Map<string, Value>();
  readonly #open: Fragment[] = [{ block: [], known: new Map() }];

  /** The block that is being appended to. */
  get block(): Block {
    return this.#current.block;
  }

  constant(type: Type, given: number | boolean): Value {
    let value = type === 'f32' ? Math.fround(Number(given)) : Number(given);
    // Integers have no -0.
    if (isInteger(type)) value += 0;
    const key = `${type} ${Object.is(value, -0) ? '-0' : value}`;
    let constant = this.#constants.get(key);
    if (!constant) {
      const range = isInteger(type) ? spanning(value) : UNBOUNDED;
      constant = { kind: 'constant', id: this.#nextId++, type, range, value };
      this.#constants.set(key, constant);
    }
    return constant;
  }

  parameter(source: Parameter['source']): Value {
    const [type, range] =
      typeof source === 'number'
        ? (['f64', UNBOUNDED] as const)
        : (['i32', spanning(0, 2 ** 31 - 1)] as const);
    return this.once(`parameter ${source}`, () =>
      this.#append({ kind: 'parameter', id: this.#nextId++, type, range, source }),
    );
  }

  convert(value: Value, type: Type): Value {
    return type === 'bool' ? value : this.op[CONVERSIONS[type]](value);
  }

  /** The same integer, which a check or a proof has shown to lie in a range. */
  assume(value: Value, range: Range): Value {
    if (contains(range, value.range)) return value;
    const operands = [value, this.constant(value.type, 0)];
    return this.#append({
      kind: 'compute',
      id: this.#nextId++,
      type: value.type,
      range,
      operation: 'add',
      operands,
    });
  }

  read(variable: Variable, range: Range = rangeOfType(variable.type)): Value {
    return this.#append({ kind: 'read', id: this.#nextId++, type: variable.type, range, variable });
  }

  write(variable: Variable, value: Operand): void {
    this.#append({ kind: 'write', variable, value: this.#valueOf(value, variable.type) });
  }

  /** A new variable with a first value. */
  variable(type: Type, initial: Operand): Variable {
    const variable = { type };
    this.write(variable, initial);
    return variable;
  }

  load(memory: Memory, at: Value | number): Value {
    const [index, type, range] = [
      this.#valueOf(at, 'i32'),
      loadedType(memory.element),
      rangeOfType(memory.element),
    ];
    const append = (): Value =>
      this.#append({ kind: 'load', id: this.#nextId++, type, range, memory, index });
    const isFixed = memory.space === 'buffer' && !memory.isWritten;
    return isFixed ? this.once(`load ${memory.position} ${index.id}`, append) : append();
  }

  store(memory: Memory, at: Value | number, given: Operand): void {
    const [index, value] = [this.#valueOf(at, 'i32'), this.#valueOf(given, loadedType(memory.element))];
    this.#append({ kind: 'store', memory, index, value });
  }

  blockSum(value: Value): Value {
    return this.#append({ kind: 'blockSum', id: this.#nextId++, type: value.type, range: UNBOUNDED, value });
  }

  ticket(value: Value): Value {
    return this.#append({
      kind: 'ticket',
      id: this.#nextId++,
      type: 'i32',
      range: rangeOfType('i32'),
      value,
    });
  }

  check(given: Value | boolean, cause: FaultCause): void {
    const condition = this.#valueOf(given, 'bool');
    if (isConstant(condition, 1)) return;
    this.once(`check ${condition.id}`, () => this.#append({ kind: 'check', condition, cause }));
  }

  /** Appends what `build` appends, to run only if the condition holds. */
  when<Result>(condition: Value, build: () => Result): Result {
    const [{ block }, result] = this.fragment(build);
    this.appendIf(condition, block);
    return result;
  }

  appendIf(condition: Value, body: Block): void {
    if (body.length > 0 && !isConstant(condition, 0)) this.#append({ kind: 'if', condition, body });
  }

  /** Appends a loop. `build` appends its body, and returns whether to run it again. */
  doWhile(build: () => Value): void {
    const [{ block }, condition] = this.fragment(build);
    this.appendLoop({ body: block, condition, maxIterations: Infinity });
  }

  appendLoop(loop: Omit<Loop, 'kind'>): void {
    this.#append({ kind: 'loop', ...loop });
  }

  /** Appends a loop over the indices below `count`. */
  forEachIndex(count: number, build: (index: Value) => void): void {
    if (count === 0) return;
    const counter = this.variable('i32', 0);
    const [{ block }, condition] = this.fragment(() => {
      const index = this.read(counter, spanning(0, count - 1));
      build(index);
      this.write(counter, this.op.add(index, 1));
      return this.op.lt(index, count - 1);
    });
    this.appendLoop({ body: block, condition, maxIterations: count });
  }

  /** Collects what `build` appends in a block of its own. */
  fragment<Result>(build: () => Result): [Fragment, Result] {
    if (this.#open.length > MAX_BLOCK_DEPTH) {
      reject(
        `branches and loops are nested more than ${MAX_BLOCK_DEPTH} deep. Use a loop or an array in place of a long chain`,
      );
    }
    const fragment: Fragment = { block: [], known: new Map() };
    this.#open.push(fragment);
    try {
      return [fragment, build()];
    } finally {
      this.#open.pop();
    }
  }

  /** Appends a fragment's instructions, to run unconditionally. */
  inline({ block, known }: Fragment): void {
    for (const instruction of block) this.block.push(instruction);
    for (const [key, value] of known) this.#current.known.set(key, value);
  }

  /** Calls `build`, unless it was called with the same key in this block or one around it. */
  once<Result>(key: string, build: () => Result): Result {
    for (let depth = this.#open.length - 1; depth >= 0; depth--) {
      const found = this.#open[depth].known.get(key);
      if (found) return found as Result;
    }
    const result = build();
    this.#current.known.set(key, result);
    return result;
  }

  get #current(): Fragment {
    return this.#open[this.#open.length - 1];
  }

  #append<Appended extends Instruction>(instruction: Appended): Appended {
    if (++this.size > MAX_INSTRUCTIONS) {
      reject(
        `the function needs more than ${MAX_INSTRUCTIONS} instructions. Split it, or use loops in place of repeated code`,
      );
    }
    this.block.push(instruction);
    return instruction;
  }

  #valueOf(operand: Operand, type: Type): Value {
    return typeof operand === 'object'
      ? operand
      : this.constant(typeof operand === 'boolean' ? 'bool' : type, operand);
  }

  #compute(operation: OperationName, given: Operand[]): Value {
    const rules = OPERATIONS[operation];
    const operandType = given.findLast((operand) => typeof operand === 'object')?.type ?? 'bool';
    const operands = given.map((operand) => this.#valueOf(operand, operandType));
    const simpler = rules.simplify?.(this, ...operands);
    if (simpler) return simpler;

    const type = rules.result?.(operandType) ?? operandType;
    let range =
      isInteger(type) && rules.range ? rules.range(...operands.map(({ range }) => range)) : UNBOUNDED;
    if (!contains(rangeOfType(type), range) || (rules.wraps && !isBounded(range))) range = rangeOfType(type);
    if (range.min === range.max) return this.constant(type, range.min);
    return this.once(`${operation} ${operands.map(({ id }) => id)}`, () =>
      this.#append({ kind: 'compute', id: this.#nextId++, type, range, operation, operands }),
    );
  }
}
