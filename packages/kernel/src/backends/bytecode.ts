// The CPU back end: encodes a program for native/interpreter.cc. An instruction is five words: its opcode,
// its result and three operands.
import { type Bytecode, faultCode, OPCODES } from '../addon.ts';
import {
  type Block,
  type Buffer,
  bytesOf,
  type Constant,
  type Instruction,
  type Local,
  type Memory,
  type Program,
  type Value,
  type Variable,
} from '../ir/ir.ts';
import { expand } from '../ir/lower.ts';
import { bitsOf } from './constants.ts';
import { Registers } from './registers.ts';
import { findScalars } from './scalars.ts';
import { stageRows } from './staging.ts';

const SPACES = { buffer: 0, local: 1, table: 2 };
const SCALAR_FLAG = 1 << 16;
const WORDS_PER_INSTRUCTION = 5;

class Encoder {
  readonly #registers: Registers;
  readonly #scalars: Set<Instruction | Value>;
  readonly #staged: Map<Buffer, Local>;
  readonly #offsets = new Map<Memory, number>();
  readonly #setup: number[] = [];
  readonly #tables: (readonly number[])[] = [];
  readonly #bytesUsed = { local: 0, table: 0 };
  #code: number[] = [];
  #depth = 0;

  constructor(private readonly program: Program) {
    const sections = [program.prologue, program.body, program.epilogue];
    this.#registers = new Registers(sections);
    this.#scalars = findScalars(sections);
    this.#staged = stageRows(program.body);
  }

  encode(): Bytecode {
    const prologue = this.#section(() => this.#encodeBlock(this.program.prologue, 0));
    const body = this.#section(() => {
      this.#copyStagedRows('stageIn');
      this.#encodeBlock(this.program.body, 0);
      this.#copyStagedRows('stageOut');
    });
    const epilogue = this.#section(() => this.#encodeBlock(this.program.epilogue, 0));
    return {
      setup: Int32Array.from(this.#setup),
      prologue,
      body,
      epilogue,
      tables: Float64Array.from(this.#tables.flat()),
      registerBytes: this.#registers.bytes,
      localBytes: this.#bytesUsed.local,
      depth: this.#depth,
    };
  }

  #section(encode: () => void): Int32Array {
    this.#code = [];
    encode();
    return Int32Array.from(this.#code);
  }

  #copyStagedRows(direction: 'stageIn' | 'stageOut'): void {
    for (const [{ isWritten, element, position }, local] of this.#staged) {
      if (isWritten !== (direction === 'stageOut')) continue;
      push(this.#code, `${direction}.${bytesOf(element)}`, [
        this.#locate(local),
        local.length,
        position,
        SPACES.buffer,
      ]);
    }
  }

  #encodeBlock(block: Block, depth: number): void {
    this.#depth = Math.max(this.#depth, depth);
    for (const instruction of block) {
      this.#encode(instruction, depth);
      this.#registers.releaseAfter(instruction);
    }
  }

  #encode(instruction: Instruction, depth: number): void {
    const register = (holder: Value | Variable): number => this.#register(holder);
    const emit = (name: string, ...words: number[]): void =>
      push(this.#code, name, words, this.#isScalar(instruction));
    const position = (): number => this.#code.length / WORDS_PER_INSTRUCTION;
    switch (instruction.kind) {
      case 'compute': {
        const { operation, operands, type } = instruction;
        emit(
          `${operation}.${operands.at(-1)?.type}.${type}`,
          register(instruction),
          ...operands.map(register),
        );
        break;
      }
      case 'parameter': {
        const { source } = instruction;
        if (typeof source === 'number') emit('number', register(instruction), source);
        else emit(source, register(instruction));
        break;
      }
      case 'read':
        if (register(instruction) === register(instruction.variable)) break;
        emit(`read.${bytesOf(instruction.type)}`, register(instruction), register(instruction.variable));
        break;
      case 'write':
        // A read copies without a mask, which a scalar needs, since the first lane may not be active.
        emit(
          `${this.#isScalar(instruction) ? 'read' : 'write'}.${bytesOf(instruction.value.type)}`,
          register(instruction.variable),
          register(instruction.value),
        );
        break;
      case 'load':
      case 'store': {
        const { kind, index } = instruction;
        const memory = this.#staged.get(instruction.memory as Buffer) ?? instruction.memory;
        const value = kind === 'load' ? instruction : instruction.value;
        emit(
          `${kind}.${bytesOf(memory.element)}`,
          register(value),
          register(index),
          this.#locate(memory),
          SPACES[memory.space],
        );
        break;
      }
      case 'blockSum':
        emit(`blockSum.${bytesOf(instruction.type)}`, register(instruction), register(instruction.value));
        break;
      case 'ticket':
        emit('ticket', register(instruction));
        break;
      case 'check':
        emit('check', 0, register(instruction.condition), faultCode(instruction.cause));
        break;
      case 'if': {
        const target = this.#code.length + 3;
        emit('if', 0, register(instruction.condition));
        this.#encodeBlock(instruction.body, depth + 1);
        emit('endIf');
        this.#code[target] = position();
        break;
      }
      case 'loop': {
        emit('loop');
        const start = position();
        this.#encodeBlock(instruction.body, depth + 1);
        emit('repeatWhile', 0, register(instruction.condition), start);
        break;
      }
    }
  }

  #isScalar(instruction: Instruction): boolean {
    if (instruction.kind === 'loop') return this.#scalars.has(instruction.condition);
    if ('index' in instruction)
      return instruction.index.kind === 'constant' || this.#scalars.has(instruction.index);
    return this.#scalars.has(instruction);
  }

  #register(holder: Value | Variable): number {
    const isNew = !this.#registers.has(holder);
    const offset = this.#registers.of(holder);
    if (isNew && 'kind' in holder && holder.kind === 'constant') this.#setConstant(holder, offset);
    return offset;
  }

  #setConstant(constant: Constant, register: number): void {
    const bits = constant.type === 'bool' ? BigInt(-constant.value) : bitsOf(constant);
    const words = [bits, bits >> 32n].map((word) => Number(BigInt.asIntN(32, word)));
    push(this.#setup, `constant.${bytesOf(constant.type)}`, [register, ...words]);
  }

  #locate(memory: Memory): number {
    if (memory.space === 'buffer') return memory.position;
    let offset = this.#offsets.get(memory);
    if (offset === undefined) {
      offset = this.#bytesUsed[memory.space];
      this.#offsets.set(memory, offset);
      const bytes = bytesOf(memory.element) * (memory.space === 'local' ? memory : memory.values).length;
      this.#bytesUsed[memory.space] += bytes;
      if (memory.space === 'table') this.#tables.push(memory.values);
    }
    return offset;
  }
}

function push(
  code: number[],
  name: string,
  [result = 0, a = 0, b = 0, c = 0]: readonly number[],
  isScalar = false,
): void {
  const opcode = OPCODES.get(name);
  if (opcode === undefined) throw new Error(`The interpreter has no instruction ${name}`);
  code.push(isScalar ? opcode | SCALAR_FLAG : opcode, result, a, b, c);
}

export const toBytecode = (program: Program): Bytecode => new Encoder(expand(program)).encode();
