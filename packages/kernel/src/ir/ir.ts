// The intermediate representation: scalar instructions, mutable variables, arrays in memory, and structured
// control flow.
//
// Each value is assigned once, and there are no phi nodes. A value from inside an `if` may be used after it,
// but holds garbage where the branch was not taken, so such a use is always guarded by a `select` or another
// `if`. A value from inside a loop leaves it only through a variable.
import type { Location } from '../reader/location.ts';
import type { OperationName } from './operations.ts';
import type { Range } from './range.ts';

export type FloatType = 'f32' | 'f64';
export type IntegerType = 'i32' | 'i64';
export type Type = FloatType | IntegerType | 'bool';

/** How a value is stored. The narrow types are loaded as i32. */
export type ElementType = Type | 'u8' | 'u16';

export type FaultCause =
  'indexOutOfRange' | 'valueOutOfRange' | 'integerOverflow' | 'loopLimit' | 'functionThrew';

export interface Variable {
  readonly type: Type;
}

/** Memory that the launch binds: the current row of a tensor, a whole tensor, or scratch memory. */
export interface Buffer {
  readonly space: 'buffer';
  readonly element: ElementType;
  /** Its position among the launch's bindings. */
  readonly position: number;
  /** A power of two that divides the address of every row. */
  readonly alignment: number;
  readonly isWritten: boolean;
  /** Bytes from one member's memory to the next's, and the same for lanes and steps. */
  readonly memberStride: number;
  readonly laneStride: number;
  readonly stepStride: number;
  /** For a row with no gaps that is only read, or written in full, its number of elements. */
  readonly rowLength?: number;
}

/** An array that belongs to one lane. */
export interface Local {
  readonly space: 'local';
  readonly element: ElementType;
  readonly length: number;
  /** For a tape, the loop whose values it saves. */
  readonly location?: Location;
}

/** An array of constants. */
export interface Table {
  readonly space: 'table';
  readonly element: 'f64';
  readonly values: readonly number[];
}

export type Memory = Buffer | Local | Table;

interface Typed {
  readonly id: number;
  readonly type: Type;
  /** Bounds on an integer. */
  readonly range: Range;
}

/** Booleans are 0 and 1. Constants belong to no block. */
export interface Constant extends Typed {
  readonly kind: 'constant';
  readonly value: number;
}

/** Something that the launch supplies: a position in its extent, or one of its numbers. */
export interface Parameter extends Typed {
  readonly kind: 'parameter';
  readonly source: 'member' | 'lane' | 'lanes' | 'step' | 'row' | number;
}

export interface Compute extends Typed {
  readonly kind: 'compute';
  readonly operation: OperationName;
  readonly operands: readonly Value[];
}

export interface Read extends Typed {
  readonly kind: 'read';
  readonly variable: Variable;
}

/** The index is an i32, and is known or checked to be in range. */
export interface Load extends Typed {
  readonly kind: 'load';
  readonly memory: Memory;
  readonly index: Value;
}

/** The sum over a block's lanes. Every lane must reach it, and the block's first lane gets the result. */
export interface BlockSum extends Typed {
  readonly kind: 'blockSum';
  readonly value: Value;
}

/**
 * Waits until every lane of the block has loaded `value`, an i64. It is then 1 in the first lane of the launch's
 * last block to get here, which may therefore overwrite what was loaded. Every lane must reach it.
 */
export interface Ticket extends Typed {
  readonly kind: 'ticket';
  readonly value: Value;
}

export type Value = Constant | Parameter | Compute | Read | Load | BlockSum | Ticket;

export interface Write {
  readonly kind: 'write';
  readonly variable: Variable;
  readonly value: Value;
}

export interface Store {
  readonly kind: 'store';
  readonly memory: Memory;
  readonly index: Value;
  readonly value: Value;
}

/** Unless the condition holds, raises a fault and skips the rest of the row. */
export interface Check {
  readonly kind: 'check';
  readonly condition: Value;
  readonly cause: FaultCause;
}

export interface If {
  readonly kind: 'if';
  readonly condition: Value;
  readonly body: Block;
}

/** `do { body } while (condition)`. */
export interface Loop {
  readonly kind: 'loop';
  readonly body: Block;
  readonly condition: Value;
  /** Infinity if no bound is known. */
  readonly maxIterations: number;
  readonly location?: Location;
}

export type Instruction = Exclude<Value, Constant> | Write | Store | Check | If | Loop;
export type Block = Instruction[];

/**
 * Each lane runs the prologue, the body once for each of its rows, and the epilogue. Only the body has
 * checks, and they all come before its first store to a buffer, so a row that faults changes nothing.
 */
export interface Program {
  readonly prologue: Block;
  readonly body: Block;
  readonly epilogue: Block;
}

export const isFloat = (type: Type): type is FloatType => type === 'f32' || type === 'f64';
export const isInteger = (type: Type): type is IntegerType => type === 'i32' || type === 'i64';
export const isValue = (instruction: Instruction): instruction is Exclude<Value, Constant> =>
  'id' in instruction;
export const isConstant = (value: Value, number?: number): value is Constant =>
  value.kind === 'constant' && (number === undefined || Object.is(value.value, number));

const BYTES: Record<ElementType, number> = { u8: 1, u16: 2, bool: 4, i32: 4, f32: 4, i64: 8, f64: 8 };
export const bytesOf = (type: ElementType): number => BYTES[type];
export const loadedType = (element: ElementType): Type =>
  element === 'u8' || element === 'u16' ? 'i32' : element;

/** The values that an instruction uses, apart from those that its body uses. */
export function operandsOf(instruction: Instruction): readonly Value[] {
  switch (instruction.kind) {
    case 'compute':
      return instruction.operands;
    case 'load':
      return [instruction.index];
    case 'store':
      return [instruction.index, instruction.value];
    case 'write':
    case 'blockSum':
    case 'ticket':
      return [instruction.value];
    case 'check':
    case 'if':
    case 'loop':
      return [instruction.condition];
    default:
      return [];
  }
}

/** Every instruction of a block and of the blocks inside it, in order. */
export function flatten(block: Block, found: Instruction[] = []): Instruction[] {
  for (const instruction of block) {
    found.push(instruction);
    if ('body' in instruction) flatten(instruction.body, found);
  }
  return found;
}

export const instructionsOf = ({ prologue, body, epilogue }: Program): Instruction[] =>
  flatten([...prologue, ...body, ...epilogue]);

/** The variable or memory that an instruction reads or writes. */
export function placeOf(instruction: Instruction): Variable | Memory | undefined {
  if ('variable' in instruction) return instruction.variable;
  return 'memory' in instruction ? instruction.memory : undefined;
}

/** The writes and stores to each variable and memory. */
export function assignmentsIn(instructions: readonly Instruction[]): Map<unknown, (Write | Store)[]> {
  const assignments = new Map<unknown, (Write | Store)[]>();
  for (const instruction of instructions) {
    if (instruction.kind !== 'write' && instruction.kind !== 'store') continue;
    const place = placeOf(instruction);
    if (!assignments.get(place)?.push(instruction)) assignments.set(place, [instruction]);
  }
  return assignments;
}
