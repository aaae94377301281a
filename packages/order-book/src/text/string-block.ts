import { NOT_PLAIN, type RowBlock } from '../table/block.ts';
import { parseSimple } from './numbers.ts';

/** Converts cells as {@link RowBlock.numbers} does. */
export function parseTexts(cells: string[], hasPoint: boolean): Float64Array {
  const numbers = new Float64Array(cells.length);
  for (let row = 0; row < cells.length; row++) {
    const value = cells[row] === '' ? Number.NaN : parseSimple(cells[row], hasPoint);
    numbers[row] = cells[row] !== '' && Number.isNaN(value) ? NOT_PLAIN : value;
  }
  return numbers;
}

/** Rows whose cells are separate strings. */
export class StringBlock implements RowBlock {
  private readonly rows: string[][] = [];
  private readonly lines: number[] = [];

  constructor(readonly progress: number) {}

  get count(): number {
    return this.rows.length;
  }

  add(cells: string[], line: number): void {
    this.rows.push(cells);
    this.lines.push(line);
  }

  place(row: number): string {
    return `line ${this.lines[row]}`;
  }

  cell(row: number, column: number): string {
    return this.rows[row][column];
  }

  texts(column: number): string[] {
    return this.rows.map((cells) => cells[column].trim());
  }

  numbers(column: number, hasPoint: boolean): Float64Array {
    return parseTexts(
      this.rows.map((cells) => cells[column]),
      hasPoint,
    );
  }

  times(): BigInt64Array {
    return new BigInt64Array(this.count);
  }
}
