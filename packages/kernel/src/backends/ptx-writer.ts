// Writes the IR's instructions as lines of PTX.
import {
  type Block,
  type Buffer,
  bytesOf,
  type Compute,
  type Constant,
  type FaultCause,
  type Instruction,
  type Load,
  type Memory,
  type Parameter,
  type Store,
  type Value,
  type Variable,
} from '../ir/ir.ts';
import { OPERATIONS } from '../ir/operations.ts';
import { ptxType } from '../ir/ptx-rules.ts';
import { type Routine, routineName } from '../ir/routines.ts';
import { literal, memoryType, type PtxFunction } from './ptx-function.ts';
import { bindingOffset, numberOffset } from './ptx-parameters.ts';
import { blockSum, takeTicket } from './ptx-protocols.ts';

type Access = Load | Store;
type FixedAccess = Access & { readonly memory: Buffer; readonly index: Constant };

/**
 * Whether this is an access to a fixed place in a buffer, which need not wait for any store to that buffer.
 */
export function isFixedAccess(access: Instruction | undefined): access is FixedAccess {
  if (!access || !('memory' in access) || access.memory.space !== 'buffer') return false;
  return access.index.kind === 'constant' && (access.kind === 'store' || !access.memory.isWritten);
}

/** How many accesses, from `start` on, can be one instruction of up to 16 aligned bytes. */
function vectorWidth(block: Block, start: number): number {
  const first = block[start];
  if (!isFixedAccess(first)) return 1;
  const follows = (next: Instruction, distance: number): boolean =>
    isFixedAccess(next) &&
    next.kind === first.kind &&
    next.memory === first.memory &&
    next.index.value === first.index.value + distance;
  const fits = (width: number): boolean =>
    width * bytesOf(first.memory.element) <= first.memory.alignment &&
    first.index.value % width === 0 &&
    block.slice(start, start + width).filter(follows).length === width;
  return [4, 2].find(fits) ?? 1;
}

/** What the instructions may refer to outside their function. */
export interface KernelInfo {
  readonly bindings: number;
  readonly routines: ReadonlyMap<string, Routine>;
}

/** One of the rows that a thread works on at once. */
export interface RowCopy {
  /** The registers that hold its step and its index. */
  readonly step: string;
  readonly row: string;
  /** Its distance from the first of those rows. */
  readonly laneOffset: number;
  readonly stepOffset: number;
}

/** Each copy of a kernel's body has a writer of its own, with its own registers for the body's values. */
export class PtxWriter {
  /** The label that each kind of failed check jumps to. */
  readonly causes = new Map<FaultCause, string>();
  readonly #names: Map<object, string>;
  /** The registers that hold the addresses of buffers, where the current code is sure to have set them. */
  #addresses = new Map<Buffer, string>();

  constructor(
    private readonly out: PtxFunction,
    private readonly kernel: KernelInfo,
    private readonly copy?: RowCopy,
  ) {
    this.#names = copy ? new Map() : out.names;
  }

  /** A guard, such as `@p `, applies to loads and stores alone. */
  block(block: Block, guard = ''): void {
    for (let position = 0, width: number; position < block.length; position += width) {
      const instruction = block[position];
      width = vectorWidth(block, position);
      if ('memory' in instruction) this.#access(block.slice(position, position + width) as Access[], guard);
      else this.#instruction(instruction);
    }
  }

  #name(holder: Value | Variable): string {
    if ('kind' in holder && holder.kind === 'constant') return literal(holder);
    let name = this.#names.get(holder) ?? this.out.names.get(holder);
    if (!name) {
      name = this.out.register(holder.type);
      ('kind' in holder ? this.#names : this.out.names).set(holder, name);
    }
    return name;
  }

  #move(target: Value | Variable, source: Value | Variable): void {
    this.out.line(`mov.${ptxType(target.type)} ${this.#name(target)}, ${this.#name(source)};`);
  }

  #instruction(instruction: Exclude<Instruction, Access>): void {
    const { out } = this;
    switch (instruction.kind) {
      case 'compute':
        out.line(this.#compute(instruction));
        break;
      case 'parameter':
        out.line(this.#parameter(instruction));
        break;
      case 'read':
        this.#move(instruction, instruction.variable);
        break;
      case 'write':
        this.#move(instruction.variable, instruction.value);
        break;
      case 'blockSum':
        this.#move(instruction, instruction.value);
        out.line(blockSum(instruction.type, this.#name(instruction)));
        break;
      case 'ticket':
        out.line(takeTicket(this.#name(instruction), this.#name(instruction.value)));
        break;
      case 'check':
        if (!this.causes.has(instruction.cause)) this.causes.set(instruction.cause, out.label());
        out.line(`@!${this.#name(instruction.condition)} bra ${this.causes.get(instruction.cause)};`);
        break;
      case 'if': {
        const [after, addresses] = [out.label(), new Map(this.#addresses)];
        out.line(`@!${this.#name(instruction.condition)} bra ${after};`);
        this.block(instruction.body);
        out.line(`${after}:`);
        this.#addresses = addresses;
        break;
      }
      case 'loop': {
        const start = out.label();
        out.line(`${start}:`);
        this.block(instruction.body);
        out.line(`@${this.#name(instruction.condition)} bra ${start};`);
        break;
      }
    }
  }

  #compute(compute: Compute): string {
    const { operation, operands } = compute;
    const rule = OPERATIONS[operation].ptx?.(operands[operands.length - 1].type);
    const names = [compute, ...operands].map((value) => this.#name(value));
    if (!rule || this.kernel.routines.has(routineName(compute)))
      return `call (${names[0]}), ${routineName(compute)}, (${names.slice(1).join(', ')});`;
    return rule.includes('$')
      ? rule.replace(/\$(\d)/g, (_, index) => names[index])
      : `${rule} ${names.join(', ')};`;
  }

  #parameter(parameter: Parameter): string {
    const { source } = parameter;
    const name = this.#name(parameter);
    if (typeof source === 'number')
      return `ld.param.f64 ${name}, [launch+${numberOffset(this.kernel.bindings, source)}];`;
    return `mov.s32 ${name}, ${source === 'step' || source === 'row' ? this.copy?.[source] : `%${source}`};`;
  }

  // Never ld.global.nc: the kernel before this one may still have been writing when this one was scheduled.
  #access(accesses: readonly Access[], guard: string): void {
    const { out } = this;
    const [{ kind, memory, index }] = accesses;
    const address = `[${this.#address(memory, index)}]`;
    const names = accesses.map((access) => this.#name(access.kind === 'load' ? access : access.value));
    // Predicates cannot be in memory, so they pass through an integer.
    const word = memory.element === 'bool' ? out.register('i32') : undefined;
    const [vector, values] =
      names.length > 1 ? [`.v${names.length}`, `{${names.join(', ')}}`] : ['', word ?? names[0]];
    const suffix = `${memory.space === 'local' ? 'local' : 'global'}${vector}.${memoryType(memory.element)}`;
    if (kind === 'load') {
      out.line(`${guard}ld.${suffix} ${values}, ${address};`);
      if (word) out.line(`setp.ne.s32 ${names[0]}, ${word}, 0;`);
    } else {
      if (word) out.line(`selp.s32 ${word}, 1, 0, ${names[0]};`);
      out.line(`${guard}st.${suffix} ${address}, ${values};`);
    }
  }

  #address(memory: Memory, index: Value): string {
    const { out } = this;
    const bytes = bytesOf(memory.element);
    const base = memory.space === 'buffer' ? this.#addressOf(memory) : out.register('i64');
    if (memory.space !== 'buffer') out.line(`mov.u64 ${base}, ${out.array(memory)};`);
    if (index.kind === 'constant' && index.value * bytes < 2 ** 31) return `${base}+${index.value * bytes}`;
    const address = out.register('i64');
    out.line(`mad.wide.s32 ${address}, ${this.#name(index)}, ${bytes}, ${base};`);
    return address;
  }

  /** The address of a buffer's current row. It is computed at its first use, to keep few registers live. */
  #addressOf(buffer: Buffer): string {
    const known = this.#addresses.get(buffer);
    if (known) return known;
    const { out, copy } = this;
    const { position, memberStride, laneStride, stepStride } = buffer;
    const address = out.register('i64');
    const advance = (count: string, stride: number): void => {
      if (stride === 0) return;
      if (stride === (stride | 0)) out.line(`mad.wide.s32 ${address}, ${count}, ${stride}, ${address};`);
      else
        out.line(
          `{ .reg .b64 wide; cvt.u64.u32 wide, ${count}; mad.lo.s64 ${address}, wide, ${stride}, ${address}; }`,
        );
    };
    out.line(`ld.param.u64 ${address}, [launch+${bindingOffset(position)}];`);
    advance('%member', memberStride);
    advance('%lane', laneStride);
    if (copy) {
      advance('%firstStep', stepStride);
      out.line(
        `add.s64 ${address}, ${address}, ${copy.laneOffset * laneStride + copy.stepOffset * stepStride};`,
      );
    }
    this.#addresses.set(buffer, address);
    return address;
  }
}
