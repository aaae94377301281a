// Reverse-mode differentiation of the IR. The reverse sweep is appended to the code that it differentiates,
// and visits that code's instructions backwards.
//
// The adjoint of a value is another value. The adjoint of a variable or an array is another variable or
// array. Values from outside any loop are still at hand in the reverse sweep; those from inside one are saved
// on tapes.
import type { Builder, Operand } from '../ir/builder.ts';
import {
  assignmentsIn,
  type Block,
  type Compute,
  flatten,
  type If,
  type Instruction,
  isFloat,
  isValue,
  type Local,
  type Loop,
  type Memory,
  placeOf,
  type Store,
  type Value,
  type Variable,
  type Write,
} from '../ir/ir.ts';
import { OPERATIONS } from '../ir/operations.ts';
import { Tapes } from './tapes.ts';

/** The gradient by one of the block's results. */
export interface Seed {
  readonly value: Value;
  readonly gradient: Value;
}

export interface Sink {
  readonly memory: Memory;
  readonly index: Value;
}

export interface Differentiation {
  /** The code to differentiate, which has not been appended yet. */
  readonly block: Block;
  readonly seeds: readonly Seed[];
  /** Results that are local arrays, each with an array that holds its gradient. */
  readonly arraySeeds: ReadonlyMap<Local, Local>;
  /** Elements of long inputs that the block loads, each with the place that its gradient is added to. */
  readonly sinks: ReadonlyMap<Value, Sink>;
}

/**
 * Appends the block and its reverse sweep. Returns the gradient by any value that was computed before the
 * block.
 */
export function differentiate(builder: Builder, differentiation: Differentiation): (value: Value) => Value {
  return new ReverseSweep(builder, differentiation).run();
}

/**
 * The float values, variables and arrays that the results depend on smoothly. Nothing else needs an adjoint.
 */
function findActive({ block, seeds, arraySeeds }: Differentiation): Set<Value | Variable | Memory> {
  const assignments = assignmentsIn(flatten(block));
  const active = new Set<Value | Variable | Memory>([
    ...seeds.map(({ value }) => value),
    ...arraySeeds.keys(),
  ]);
  for (const item of active) {
    if (!('kind' in item)) {
      for (const { value } of assignments.get(item) ?? []) active.add(value);
    } else if (item.kind === 'read' || item.kind === 'load') {
      active.add(placeOf(item) as Variable | Memory);
    } else if (item.kind === 'compute' && OPERATIONS[item.operation].partials) {
      for (const operand of item.operands) if (isFloat(operand.type)) active.add(operand);
    }
  }
  return active;
}

interface Place {
  get(): Value;
  set(value: Operand): void;
}

class ReverseSweep {
  readonly #builder: Builder;
  readonly #given: Differentiation;
  readonly #tapes: Tapes;
  readonly #variables = new Map<Variable, Variable>();
  readonly #arrays: Map<Memory, Memory>;
  /** What has been added to each adjoint so far, in each open block of the reverse sweep. */
  readonly #sums: Map<Value, Value>[] = [new Map()];

  constructor(builder: Builder, given: Differentiation) {
    this.#builder = builder;
    this.#given = given;
    this.#tapes = new Tapes(builder, given.block);
    this.#arrays = new Map(given.arraySeeds);
  }

  run(): (value: Value) => Value {
    const builder = this.#builder;
    const { block, seeds } = this.#given;
    const [reverse] = builder.fragment(() => {
      for (const item of findActive(this.#given)) this.#declareAdjoint(item);
      for (const { value, gradient } of seeds) this.#add(value, gradient);
      this.#reverseBlock(block);
    });
    this.#tapes.insertSaves();
    builder.inline({ block, known: new Map() });
    builder.inline(reverse);
    return (value) => this.#sums[0].get(value) ?? builder.constant(value.type, 0);
  }

  #declareAdjoint(item: Value | Variable | Memory): void {
    const builder = this.#builder;
    if ('kind' in item) return;
    if (!('space' in item)) {
      this.#variables.set(item, builder.variable(item.type, 0));
    } else if (item.space === 'local' && !this.#arrays.has(item)) {
      const adjoint = { ...item };
      builder.forEachIndex(item.length, (index) => builder.store(adjoint, index, 0));
      this.#arrays.set(item, adjoint);
    }
  }

  #add(value: Value, amount: Value): void {
    if (value.kind === 'constant') return;
    const sums = this.#sums[this.#sums.length - 1];
    const earlier = sums.get(value);
    sums.set(value, earlier ? this.#builder.op.add(earlier, amount) : amount);
  }

  /** A value's whole adjoint. It is complete once the sweep has reached the value's definition. */
  #take(value: Value): Value | undefined {
    const parts = this.#sums.flatMap((sums) => sums.get(value) ?? []);
    for (const sums of this.#sums) sums.delete(value);
    return parts.length > 0 ? parts.reduce((a, b) => this.#builder.op.add(a, b)) : undefined;
  }

  #reverseBlock(block: Block): void {
    for (const instruction of block.toReversed()) this.#reverse(instruction);
  }

  /** Reverses a nested block. Returns what it adds to the adjoints of values from outside it. */
  #reverseNested(block: Block): Map<Value, Value> {
    const sums = new Map<Value, Value>();
    this.#sums.push(sums);
    this.#reverseBlock(block);
    this.#sums.pop();
    return sums;
  }

  #reverse(instruction: Instruction): void {
    if (instruction.kind === 'if') this.#reverseIf(instruction);
    else if (instruction.kind === 'loop') this.#reverseLoop(instruction);
    else if (instruction.kind === 'write' || instruction.kind === 'store')
      this.#reverseAssignment(instruction);
    else if (isValue(instruction)) this.#reverseValue(instruction);
  }

  #reverseAssignment(assignment: Write | Store): void {
    const adjoint = this.#adjointOfPlace(assignment);
    if (!adjoint) return;
    this.#add(assignment.value, adjoint.get());
    // What was there before the assignment had no effect after it.
    adjoint.set(0);
  }

  #reverseValue(value: Value & Instruction): void {
    const gradient = this.#take(value);
    if (!gradient) return;
    const sink = this.#given.sinks.get(value);
    const adjoint = sink ? this.#element(sink) : this.#adjointOfPlace(value);
    if (adjoint) adjoint.set(this.#builder.op.add(adjoint.get(), gradient));
    else if (value.kind === 'compute') this.#reverseCompute(value, gradient);
  }

  /** The adjoint of the variable or element that an instruction reads or writes, if it has one. */
  #adjointOfPlace(instruction: Instruction): Place | undefined {
    const builder = this.#builder;
    if ('variable' in instruction) {
      const variable = this.#variables.get(instruction.variable);
      return (
        variable && { get: () => builder.read(variable), set: (value) => builder.write(variable, value) }
      );
    }
    if (!('memory' in instruction)) return undefined;
    const memory = this.#arrays.get(instruction.memory);
    return memory && this.#element({ memory, index: instruction.index });
  }

  #element({ memory, index }: Sink): Place {
    const builder = this.#builder;
    const recalled = this.#tapes.recall(index);
    return {
      get: () => builder.load(memory, recalled),
      set: (value) => builder.store(memory, recalled, value),
    };
  }

  #reverseCompute(compute: Compute, gradient: Value): void {
    const { op } = this.#builder;
    const recalled = compute.operands.map((operand) => this.#tapes.recall(operand));
    const partials =
      OPERATIONS[compute.operation].partials?.(op, recalled, this.#tapes.recall(compute)) ?? [];
    for (const [position, partial] of partials.entries()) {
      const operand = compute.operands[position];
      if (!isFloat(operand.type)) continue;
      const amount = typeof partial === 'function' ? partial(gradient) : op.chain(gradient, partial);
      this.#add(operand, this.#builder.convert(amount, operand.type));
    }
  }

  #reverseIf(branch: If): void {
    const builder = this.#builder;
    const condition = this.#tapes.recall(branch.condition);
    const sums = builder.when(condition, () => this.#reverseNested(branch.body));
    for (const [value, sum] of sums) this.#add(value, builder.op.select(condition, sum, 0));
  }

  #reverseLoop(loop: Loop): void {
    const builder = this.#builder;
    const totals = new Map<Value, Variable>();
    const [{ block: body }, condition] = builder.fragment(() =>
      this.#tapes.stepBack(loop, () => {
        for (const [value, sum] of this.#reverseNested(loop.body)) {
          const total = { type: value.type };
          builder.write(total, builder.op.add(builder.read(total), sum));
          totals.set(value, total);
        }
      }),
    );
    for (const total of totals.values()) builder.write(total, 0);
    builder.appendLoop({ body, condition, maxIterations: loop.maxIterations });
    for (const [value, total] of totals) this.#add(value, builder.read(total));
  }
}
