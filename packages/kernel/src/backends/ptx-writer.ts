// Writes the IR's instructions as lines of PTX.
import { BLOCK_LANES } from '../addon.ts';
import {
  type Block,
  type BlockSum,
  type Buffer,
  bytesOf,
  type Compute,
  type Constant,
  type ElementType,
  type FaultCause,
  type Instruction,
  type Load,
  type Memory,
  type Parameter,
  type Store,
  type Type,
  type Value,
  type Variable,
} from '../ir/ir.ts';
import { OPERATIONS, ptxType } from '../ir/operations.ts';
import { bitsOf } from './constants.ts';
import { bindingOffset, numberOffset } from './ptx-parameters.ts';

const WARP_LANES = 32;

type Access = Load | Store;
type FixedAccess = Access & { readonly memory: Buffer; readonly index: Constant };

/** Whether an access has a fixed place in a buffer, and no other access to that buffer must come before it. */
export const isVectorizable = (access: Instruction | undefined): access is FixedAccess =>
  (access?.kind === 'store' ||
    (access?.kind === 'load' && access.memory.space === 'buffer' && !access.memory.isWritten)) &&
  access.memory.space === 'buffer' &&
  access.index.kind === 'constant';

/** How many accesses, from `start` on, can be one instruction of up to 16 aligned bytes. */
function vectorWidth(block: Block, start: number): number {
  const first = block[start];
  if (!isVectorizable(first)) return 1;
  const follows = (next: Instruction | undefined, distance: number): boolean =>
    isVectorizable(next) &&
    next.kind === first.kind &&
    next.memory === first.memory &&
    next.index.value === first.index.value + distance;
  const fits = (width: number): boolean =>
    width * bytesOf(first.memory.element) <= first.memory.alignment &&
    first.index.value % width === 0 &&
    Array.from({ length: width }, (_, distance) => follows(block[start + distance], distance)).every(Boolean);
  return [4, 2].find(fits) ?? 1;
}

function literal(constant: Pick<Constant, 'type' | 'value'>): string {
  const { type, value } = constant;
  if (type === 'bool') return value ? '%true' : '%false';
  if (type === 'i32' || type === 'i64') return `${bitsOf(constant)}`;
  return `${type === 'f32' ? '0f' : '0d'}${bitsOf(constant)
    .toString(16)
    .padStart(2 * bytesOf(type), '0')}`;
}

const memoryType = (element: ElementType): string => (element === 'bool' ? 'u32' : element.replace('i', 's'));

/** What all the writers of one kernel share. */
interface Kernel {
  readonly bindings: number;
  readonly globals: string[];
  readonly declarations: string[];
  readonly code: string[];
  /** The names of variables and arrays, and of the values from outside the body. */
  readonly names: Map<object, string>;
  readonly registerCounts: Record<Type, number>;
  labels: number;
}

/** Each copy of the body has a writer of its own, with its own registers for the body's values. */
export class PtxWriter {
  /** The step's number, its row, whether that row exists, and the label after its code. */
  readonly step: string;
  readonly row: string;
  readonly hasRow: string;
  readonly end: string;
  /** The label that each kind of failed check jumps to. */
  readonly causes = new Map<FaultCause, string>();
  readonly #kernel: Kernel;
  readonly #names: Map<object, string>;
  /** The registers that hold the addresses of buffers, where the current code is sure to have set them. */
  #addresses = new Map<Buffer, string>();

  private constructor(
    kernel: Kernel,
    names: Map<object, string>,
    private readonly laneOffset = 0,
  ) {
    this.#kernel = kernel;
    this.#names = names;
    [this.step, this.row, this.hasRow] = [
      this.#register('i32'),
      this.#register('i32'),
      this.#register('bool'),
    ];
    this.end = this.label();
  }

  static create(bindings: number): PtxWriter {
    const registerCounts = { bool: 0, i32: 0, i64: 0, f32: 0, f64: 0 };
    const kernel = {
      bindings,
      globals: [],
      declarations: [],
      code: [],
      names: new Map(),
      registerCounts,
      labels: 0,
    };
    return new PtxWriter(kernel, kernel.names);
  }

  /** `laneOffset` is the distance from the thread's first lane to this row's. */
  forRow(laneOffset: number): PtxWriter {
    return new PtxWriter(this.#kernel, new Map(), laneOffset);
  }

  finish(): { globals: string; declarations: string; code: string } {
    const { globals, declarations, code, registerCounts } = this.#kernel;
    const registers = Object.entries(registerCounts).map(
      ([type, count]) => `.reg .${ptxType(type as Type)} %${type}_<${count + 1}>;`,
    );
    return {
      globals: globals.join('\n'),
      declarations: [...registers, ...declarations].join('\n'),
      code: code.join('\n'),
    };
  }

  line(text: string): void {
    this.#kernel.code.push(text);
  }

  label(): string {
    return `L${this.#kernel.labels++}`;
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

  #register(type: Type): string {
    return `%${type}_${this.#kernel.registerCounts[type]++}`;
  }

  #name(holder: Value | Variable): string {
    if ('kind' in holder && holder.kind === 'constant') return literal(holder);
    let name = this.#names.get(holder) ?? this.#kernel.names.get(holder);
    if (!name) {
      name = this.#register(holder.type);
      ('kind' in holder ? this.#names : this.#kernel.names).set(holder, name);
    }
    return name;
  }

  #move(target: Value | Variable, source: Value | Variable): void {
    this.line(`mov.${ptxType(target.type)} ${this.#name(target)}, ${this.#name(source)};`);
  }

  #instruction(instruction: Exclude<Instruction, Access>): void {
    switch (instruction.kind) {
      case 'compute':
        this.#compute(instruction);
        break;
      case 'parameter':
        this.#parameter(instruction);
        break;
      case 'read':
        this.#move(instruction, instruction.variable);
        break;
      case 'write':
        this.#move(instruction.variable, instruction.value);
        break;
      case 'blockSum':
        this.#blockSum(instruction);
        break;
      case 'barrier':
        this.line('barrier.sync 0;');
        break;
      case 'check': {
        const label = this.causes.get(instruction.cause) ?? this.label();
        this.causes.set(instruction.cause, label);
        this.line(`@!${this.#name(instruction.condition)} bra ${label};`);
        break;
      }
      case 'if': {
        const after = this.label();
        this.line(`@!${this.#name(instruction.condition)} bra ${after};`);
        const known = new Map(this.#addresses);
        this.block(instruction.body);
        this.#addresses = known;
        this.line(`${after}:`);
        break;
      }
      case 'loop': {
        const start = this.label();
        this.line(`${start}:`);
        this.block(instruction.body);
        this.line(`@${this.#name(instruction.condition)} bra ${start};`);
        break;
      }
    }
  }

  #compute(compute: Compute): void {
    const { operation, operands } = compute;
    const rule = OPERATIONS[operation].ptx?.(operands[operands.length - 1].type) as string;
    const names = [compute, ...operands].map((value) => this.#name(value));
    this.line(
      rule.includes('$')
        ? rule.replace(/\$(\d)/g, (_, index) => names[index])
        : `${rule} ${names.join(', ')};`,
    );
  }

  #parameter(parameter: Parameter): void {
    const { source } = parameter;
    this.line(
      typeof source === 'number'
        ? `ld.param.f64 ${this.#name(parameter)}, [launch+${numberOffset(this.#kernel.bindings, source)}];`
        : `mov.s32 ${this.#name(parameter)}, ${{ lane: '%lane', lanes: '%lanes', step: this.step, row: this.row }[source]};`,
    );
  }

  // Never ld.global.nc: the kernel before this one may still have been writing when this one was scheduled.
  #access(accesses: readonly Access[], guard: string): void {
    const [{ kind, memory, index }] = accesses;
    const address = `[${this.#address(memory, index)}]`;
    const names = accesses.map((access) => this.#name(access.kind === 'load' ? access : access.value));
    // Predicates cannot be in memory, so they pass through an integer.
    const word = memory.element === 'bool' ? this.#register('i32') : undefined;
    const [vector, values] =
      names.length > 1 ? [`.v${names.length}`, `{${names.join(', ')}}`] : ['', word ?? names[0]];
    const suffix = `${memory.space === 'local' ? 'local' : 'global'}${vector}.${memoryType(memory.element)}`;
    if (word && kind === 'store') this.line(`selp.s32 ${word}, 1, 0, ${names[0]};`);
    this.line(
      kind === 'load'
        ? `${guard}ld.${suffix} ${values}, ${address};`
        : `${guard}st.${suffix} ${address}, ${values};`,
    );
    if (word && kind === 'load') this.line(`setp.ne.s32 ${names[0]}, ${word}, 0;`);
  }

  #address(memory: Memory, index: Value): string {
    const bytes = bytesOf(memory.element);
    const base = memory.space === 'buffer' ? this.#addressOf(memory) : this.#register('i64');
    if (memory.space !== 'buffer') this.line(`mov.u64 ${base}, ${this.#declare(memory)};`);
    if (index.kind === 'constant' && index.value * bytes < 2 ** 31) return `${base}+${index.value * bytes}`;
    const address = this.#register('i64');
    this.line(`mad.wide.s32 ${address}, ${this.#name(index)}, ${bytes}, ${base};`);
    return address;
  }

  /** The address of a buffer's current row. It is computed at its first use, to keep few registers live. */
  #addressOf(buffer: Buffer): string {
    let address = this.#addresses.get(buffer);
    if (address) return address;
    address = this.#register('i64');
    this.#addresses.set(buffer, address);
    const { position, laneStride, hasSteps } = buffer;
    const advance = (index: string, stride: string | number): string =>
      `cvt.u64.u32 index, ${index}; mad.lo.s64 ${address}, index, ${stride}, ${address};`;
    this.line(`{ .reg .b64 index, stride; ld.param.u64 ${address}, [launch+${bindingOffset(position)}];`);
    if (laneStride !== 0)
      this.line(
        `${advance('%lane', laneStride)} add.s64 ${address}, ${address}, ${this.laneOffset * laneStride};`,
      );
    if (hasSteps)
      this.line(
        `ld.param.u64 stride, [launch+${bindingOffset(position) + 8}]; ${advance(this.step, 'stride')}`,
      );
    this.line('}');
    return address;
  }

  #declare(memory: Exclude<Memory, Buffer>): string {
    const { names, globals, declarations } = this.#kernel;
    let name = names.get(memory);
    if (name) return name;
    name = `${memory.space}${names.size}`;
    names.set(memory, name);
    if (memory.space === 'local') {
      declarations.push(`.local .${memoryType(memory.element)} ${name}[${memory.length}];`);
    } else {
      const values = memory.values.map((value) => literal({ type: 'f64', value }));
      globals.push(`.global .f64 ${name}[${values.length}] = {${values.join(', ')}};`);
    }
    return name;
  }

  // A tree within each warp, and then warp after warp.
  #blockSum(blockSum: BlockSum): void {
    const { type } = blockSum;
    const [sum, bytes, warps] = [this.#name(blockSum), bytesOf(type), BLOCK_LANES / WARP_LANES];
    const shuffle = (register: string, distance: number): string =>
      `shfl.sync.down.b32 ${register}, ${register}, ${distance}, 31, -1;`;
    this.line(
      `{ .shared .align 16 .${type} ofWarp[${warps}]; .reg .${type} other; .reg .b32 low, high, address; .reg .pred isFirst;`,
    );
    this.#move(blockSum, blockSum.value);
    for (let distance = WARP_LANES / 2; distance >= 1; distance /= 2) {
      this.line(
        type === 'f32'
          ? `mov.b32 low, ${sum}; ${shuffle('low', distance)} mov.b32 other, low;`
          : `mov.b64 {low, high}, ${sum}; ${shuffle('low', distance)} ${shuffle('high', distance)} mov.b64 other, {low, high};`,
      );
      this.line(`add.rn.${type} ${sum}, ${sum}, other;`);
    }
    this.line(
      `and.b32 low, %thread, ${WARP_LANES - 1}; setp.eq.u32 isFirst, low, 0; div.u32 high, %thread, ${WARP_LANES};`,
    );
    this.line(
      `mov.u32 address, ofWarp; mad.lo.u32 address, high, ${bytes}, address; @isFirst st.shared.${type} [address], ${sum};`,
    );
    this.line('barrier.sync 0;');
    for (let warp = 1; warp < warps; warp++) {
      this.line(`ld.shared.${type} other, [ofWarp+${warp * bytes}]; add.rn.${type} ${sum}, ${sum}, other;`);
    }
    this.line('}');
  }
}
