// Allocates the interpreter's registers. A register holds one value for each lane of a block, and is named by
// its byte offset. Those of dead values are reused, so that a block's working set stays in the CPU's first
// cache.
import {
  assignmentsIn,
  type Block,
  bytesOf,
  flatten,
  type Instruction,
  operandsOf,
  type Read,
  type Value,
  type Variable,
} from '../ir/ir.ts';

/**
 * The instruction after which each value is dead. A value that a loop uses, but did not compute, must outlive
 * that loop. One that a later section uses never dies.
 */
function findLastUses(sections: readonly Block[]): Map<Value, Instruction | undefined> {
  const lastUses = new Map<Value, Instruction | undefined>();
  const depths = new Map<Instruction | Value, number>();
  const visit = (block: Block, loops: readonly Instruction[]): void => {
    for (const instruction of block) {
      const inner = instruction.kind === 'loop' ? [...loops, instruction] : loops;
      if ('body' in instruction) visit(instruction.body, inner);
      depths.set(instruction, loops.length);
      for (const operand of operandsOf(instruction)) {
        const depth = depths.get(operand);
        lastUses.set(operand, depth === undefined ? undefined : (inner[depth] ?? instruction));
      }
    }
  };
  for (const section of sections) {
    visit(section, []);
    depths.clear();
  }
  return lastUses;
}

/** The reads that need no copy, because nothing writes their variable while they are alive. */
function findAliases(
  sections: readonly Block[],
  lastUses: ReadonlyMap<Value, Instruction | undefined>,
): Set<Read> {
  const instructions = flatten(sections.flat());
  const positions = new Map<Instruction | undefined, number>(
    instructions.map((instruction, position) => [instruction, position]),
  );
  const assignments = assignmentsIn(instructions);
  const startOf = (instruction?: Instruction): number => positions.get(instruction) ?? Infinity;
  const endOf = (instruction?: Instruction): number =>
    instruction && 'body' in instruction && instruction.body.length > 0
      ? endOf(instruction.body.at(-1))
      : startOf(instruction);
  const isAlias = (read: Read): boolean => {
    const [start, end] = [startOf(read), endOf(lastUses.get(read))];
    return (
      end < Infinity &&
      !assignments.get(read.variable)?.some((write) => start < startOf(write) && startOf(write) <= end)
    );
  };
  return new Set(
    instructions.filter(
      (instruction): instruction is Read => instruction.kind === 'read' && isAlias(instruction),
    ),
  );
}

export class Registers {
  /** The size of all of them, per lane. */
  bytes = 0;
  readonly #aliases: Set<Value | Variable>;
  readonly #deaths = new Map<Instruction, Value[]>();
  readonly #offsets = new Map<Value | Variable, number>();
  readonly #free: Record<number, number[]> = { 4: [], 8: [] };

  constructor(sections: readonly Block[]) {
    const lastUses = findLastUses(sections);
    this.#aliases = findAliases(sections, lastUses);
    for (const [value, use] of lastUses) {
      if (use && !this.#aliases.has(value) && !this.#deaths.get(use)?.push(value))
        this.#deaths.set(use, [value]);
    }
  }

  has(holder: Value | Variable): boolean {
    return this.#offsets.has(holder);
  }

  /**
   * Constants and variables hold their values throughout, so they never take a register that has been used.
   */
  of(holder: Value | Variable): number {
    if (this.#aliases.has(holder)) return this.of((holder as Read).variable);
    let offset = this.#offsets.get(holder);
    if (offset === undefined) {
      const isTemporary = 'kind' in holder && holder.kind !== 'constant';
      offset = (isTemporary ? this.#free[bytesOf(holder.type)].pop() : undefined) ?? this.bytes;
      this.bytes = Math.max(this.bytes, offset + bytesOf(holder.type));
      this.#offsets.set(holder, offset);
    }
    return offset;
  }

  /** Frees the registers of the values that an instruction was the last to use. */
  releaseAfter(instruction: Instruction): void {
    for (const value of this.#deaths.get(instruction) ?? [])
      this.#free[bytesOf(value.type)].push(this.of(value));
  }
}
