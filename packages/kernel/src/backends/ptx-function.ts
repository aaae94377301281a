// The text of one PTX function as it is being written, with its registers, labels and arrays.
import type { Buffer, Constant, ElementType, Memory, Type } from '../ir/ir.ts';
import { ptxType } from '../ir/ptx-rules.ts';
import { bitsOf } from './constants.ts';

export function literal(constant: Pick<Constant, 'type' | 'value'>): string {
  const { type, value } = constant;
  if (type === 'bool') return value ? '%true' : '%false';
  if (type === 'i32' || type === 'i64') return `${bitsOf(constant)}`;
  const digits = bitsOf(constant).toString(16);
  return type === 'f32' ? `0f${digits.padStart(8, '0')}` : `0d${digits.padStart(16, '0')}`;
}

export const memoryType = (element: ElementType): string =>
  element === 'bool' ? 'u32' : element.replace('i', 's');

export class PtxFunction {
  /** The registers of variables, and of values from outside a kernel's body. */
  readonly names = new Map<object, string>();
  readonly #arrays = new Map<Memory, string>();
  readonly #globals: string[] = [];
  readonly #locals: string[] = [];
  readonly #code: string[] = [];
  readonly #registerCounts = new Map<Type, number>();
  #labels = 0;

  constructor(readonly name: string) {}

  line(text: string): void {
    this.#code.push(text);
  }

  label(): string {
    return `L${this.#labels++}`;
  }

  register(type: Type): string {
    const count = this.#registerCounts.get(type) ?? 0;
    this.#registerCounts.set(type, count + 1);
    return `%${type}_${count}`;
  }

  /** The symbol of a local array or a table. */
  array(memory: Exclude<Memory, Buffer>): string {
    let symbol = this.#arrays.get(memory);
    if (symbol) return symbol;
    symbol = `${this.name}_${memory.space}${this.#arrays.size}`;
    this.#arrays.set(memory, symbol);
    if (memory.space === 'local') {
      this.#locals.push(`.local .${memoryType(memory.element)} ${symbol}[${memory.length}];`);
    } else {
      const values = memory.values.map((value) => literal({ type: 'f64', value }));
      this.#globals.push(`.global .f64 ${symbol}[${values.length}] = {${values.join(', ')}};`);
    }
    return symbol;
  }

  /** The whole definition. `start` is code that goes before all that was written. */
  define(header: string, start = ''): string {
    const registers = [...this.#registerCounts].map(
      ([type, count]) => `.reg .${ptxType(type)} %${type}_<${count}>;`,
    );
    return [
      ...this.#globals,
      header,
      '{',
      ...registers,
      ...this.#locals,
      start,
      ...this.#code,
      'ret;',
      '}',
      '',
    ].join('\n');
  }
}
