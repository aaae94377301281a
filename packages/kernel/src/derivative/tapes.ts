// Saves the values that loops compute, so that the reverse sweep can recall them. Each value has a local
// array, its tape, with one element for each iteration. Tapes that nothing reads are later removed as dead
// code.
import type { Builder } from '../ir/builder.ts';
import {
  type Block,
  type Instruction,
  isValue,
  type Local,
  type Loop,
  type Value,
  type Variable,
} from '../ir/ir.ts';

interface LoopRecord {
  readonly loop: Loop;
  /**
   * Iterations so far, over all the times that the loop was entered. The reverse sweep counts it down again.
   */
  readonly counter: Variable;
  /** The highest that the counter can get. */
  readonly capacity: number;
  /** The counter when the loop was entered. */
  readonly first: Value;
  /** The counter in the current iteration: of the forward code, and then of the reverse sweep. */
  readonly forward: Value;
  reverse?: Value;
}

export class Tapes {
  readonly #builder: Builder;
  readonly #block: Block;
  readonly #loops = new Map<Loop, LoopRecord>();
  /** The innermost loop around each value that is in one. */
  readonly #owners = new Map<Instruction | Value, LoopRecord>();
  readonly #tapes = new Map<Instruction, Local>();

  /** Adds a counter to each of the block's loops. */
  constructor(builder: Builder, block: Block) {
    this.#builder = builder;
    this.#block = block;
    this.#addCounters(block);
    const [{ block: resets }] = builder.fragment(() => {
      for (const { counter } of this.#loops.values()) builder.write(counter, 0);
    });
    block.unshift(...resets);
  }

  /** A value of the forward code, as it was in the iteration that is being reversed. */
  recall(value: Value): Value {
    const owner = this.#owners.get(value);
    if (!owner || value.kind === 'constant') return value;
    const tape = this.#tapes.get(value) ?? {
      space: 'local',
      element: value.type,
      length: owner.capacity,
      location: owner.loop.location,
    };
    this.#tapes.set(value, tape);
    return this.#builder.once(`recall ${value.id}`, () => this.#builder.load(tape, owner.reverse as Value));
  }

  /** Appends one iteration of a reversed loop. Returns whether there is another. */
  stepBack(loop: Loop, reverseBody: () => void): Value {
    const builder = this.#builder;
    const record = this.#loops.get(loop) as LoopRecord;
    record.reverse = builder.op.sub(builder.read(record.counter), 1);
    builder.write(record.counter, record.reverse);
    reverseBody();
    return builder.op.lt(this.recall(record.first), record.reverse);
  }

  /** Makes the forward code save each value that has been recalled. */
  insertSaves(block: Block = this.#block): void {
    for (const instruction of block.splice(0)) {
      block.push(instruction);
      if ('body' in instruction) this.insertSaves(instruction.body);
      const [memory, owner] = [this.#tapes.get(instruction), this.#owners.get(instruction)];
      if (memory && owner && isValue(instruction))
        block.push({ kind: 'store', memory, index: owner.forward, value: instruction });
    }
  }

  #addCounters(block: Block, owner?: LoopRecord): void {
    for (const instruction of block.splice(0)) {
      const added =
        instruction.kind === 'loop' ? [...this.#addCounter(instruction, owner), instruction] : [instruction];
      if (instruction.kind === 'if') this.#addCounters(instruction.body, owner);
      block.push(...added);
      if (owner) for (const each of added) this.#owners.set(each, owner);
    }
  }

  /** Returns the instructions that go before the loop. */
  #addCounter(loop: Loop, outer?: LoopRecord): Block {
    const builder = this.#builder;
    const counter: Variable = { type: 'i32' };
    const [before, first] = builder.fragment(() => builder.read(counter));
    const [header, forward] = builder.fragment(() => {
      const count = builder.read(counter);
      builder.write(counter, builder.op.add(count, 1));
      return count;
    });
    const record = { loop, counter, capacity: loop.maxIterations * (outer?.capacity ?? 1), first, forward };
    this.#loops.set(loop, record);
    this.#addCounters(loop.body, record);
    loop.body.unshift(...header.block);
    return before.block;
  }
}
