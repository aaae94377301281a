import { InputError, quote } from '../errors.ts';
import {
  CellError,
  type DecimalMark,
  findDecimalMark,
  isBoolean,
  isPoint,
  parseNumber,
  USE_THE_ORIGINAL,
} from '../text/numbers.ts';
import { findTimeLoss, isMissingTime, parseTime, type TimeUnit } from '../text/times.ts';
import type { RowBlock } from './block.ts';

/** Sizes are kept as 32-bit floats. */
export const MAX_SIZE = 1e38;

/** What a reader needs to know about its table. A format that has no delimiter writes numbers with a point. */
interface Layout {
  columns: string[];
  delimiter?: string;
}

function* allCells(block: RowBlock, width: number): Generator<string> {
  for (let row = 0; row < block.count; row++)
    for (let column = 0; column < width; column++) yield block.cell(row, column);
}

/** Reads the cells of one row at a time. Its errors name the file, the place and the column. */
export class RowReader {
  /** The file's decimal mark, as its first rows show it. */
  readonly mark: DecimalMark;
  private block: RowBlock;
  private row = 0;
  /** The current block's columns, each converted when it is first read. */
  private readonly numbers: (Float64Array | undefined)[];
  private readonly texts: (string[] | undefined)[];
  private readonly times: (BigInt64Array | undefined)[];

  constructor(
    readonly file: string,
    private readonly layout: Layout,
    /** The file's first rows, from which its conventions are learned. */
    readonly sample: RowBlock,
  ) {
    const { columns, delimiter } = layout;
    this.mark = delimiter ? findDecimalMark(allCells(sample, columns.length), delimiter) : '.';
    this.block = sample;
    this.numbers = columns.map(() => undefined);
    this.texts = columns.map(() => undefined);
    this.times = columns.map(() => undefined);
  }

  /** Where the current row is in the file. */
  get place(): string {
    return this.block.place(this.row);
  }

  moveTo(block: RowBlock, row: number): void {
    if (block !== this.block) this.startBlock(block);
    this.row = row;
  }

  /** Calls `read` on each of the first rows, and returns the results. It then goes back to the first row. */
  mapSample<T>(read: () => T): T[] {
    const results: T[] = [];
    for (let row = 0; row < this.sample.count; row++) {
      this.moveTo(this.sample, row);
      results.push(read());
    }
    this.row = 0;
    return results;
  }

  /** Makes an error about a cell of this row. `problem` follows the cell's name and text. */
  inputError(column: number, problem: string): InputError {
    const cell = quote(this.block.cell(this.row, column));
    return new InputError(`${this.layout.columns[column]} ${cell} ${problem}`, {
      file: this.file,
      place: this.place,
    });
  }

  /** Whether the row is known to equal the one before it, up to and including a column. */
  repeats(column: number): boolean {
    const { repeats } = this.block;
    return repeats !== undefined && column < repeats[this.row];
  }

  text(column: number): string {
    this.texts[column] ??= this.block.texts(column);
    return this.texts[column][this.row];
  }

  /** Runs a parser that throws {@link CellError} on a cell. */
  parse<T>(column: number, parser: (cell: string) => T): T {
    return this.attempt(column, () => parser(this.text(column)));
  }

  /** Runs a function, and turns its {@link CellError} into an error about a cell. */
  attempt<T>(column: number, read: () => T): T {
    try {
      return read();
    } catch (error) {
      throw error instanceof CellError ? this.inputError(column, error.message) : error;
    }
  }

  /** A whole column of the current block, as {@link RowBlock.numbers} gives it. */
  plainNumbers(column: number): Float64Array {
    return this.numbers[column] ?? this.convertNumbers(column);
  }

  /** This row's value in that column. */
  plainNumber(column: number): number {
    return this.plainNumbers(column)[this.row];
  }

  /** A number, or NaN for an empty cell or a magnitude of at least `placeholder`. */
  number(column: number, placeholder = Number.POSITIVE_INFINITY): number {
    const value = this.plainNumber(column);
    return Math.abs(value) >= placeholder ? this.parseNumber(column, placeholder) : value;
  }

  integer(column: number): number {
    const value = this.number(column);
    if (!Number.isInteger(value))
      throw this.inputError(column, 'is not a whole number. Fix or remove the line.');
    return value;
  }

  /** A size, which may have a fraction. */
  amount(column: number): number {
    const value = this.number(column);
    if (!(value >= 0 && value < MAX_SIZE))
      throw this.inputError(column, 'is not a size: it must be a number from 0 up. Fix or remove the line.');
    return value;
  }

  /** A size in a format that counts whole shares or contracts. */
  count(column: number): number {
    const value = this.amount(column);
    return Number.isInteger(value) ? value : this.integer(column);
  }

  /** A time, or 0 unless the cell is a plain count or a typed timestamp. A column is always read in one unit. */
  plainTime(column: number, unit: TimeUnit): bigint {
    this.times[column] ??= this.block.times(column, unit);
    return this.times[column][this.row];
  }

  time(column: number, unit: TimeUnit): bigint {
    const time = this.plainTime(column, unit);
    return time === 0n ? this.parseTime(column, unit) : time;
  }

  /** A time, or 0 if the column is absent or the cell stands for no time. */
  optionalTime(column: number | undefined, unit: TimeUnit): bigint {
    if (column === undefined) return 0n;
    const time = this.plainTime(column, unit);
    return time !== 0n || isMissingTime(this.text(column)) ? time : this.parseTime(column, unit);
  }

  /** Reads an extra column of a whole block. True and false are 1 and 0. */
  readExtra(block: RowBlock, column: number, values: Float32Array): void {
    this.moveTo(block, 0);
    const plain = this.plainNumbers(column);
    for (; this.row < block.count; this.row++) {
      const isWord = Math.abs(plain[this.row]) === Number.POSITIVE_INFINITY && isBoolean(this.text(column));
      const value = isWord ? Number(/^t/i.test(this.text(column))) : this.number(column);
      if (Math.abs(value) >= MAX_SIZE) throw this.inputError(column, 'is too large. Fix or empty the cell.');
      values[this.row] = value;
    }
  }

  /** Refuses a file whose times can be read but lost precision when it was saved. */
  checkTimePrecision(column: number, unit: TimeUnit): void {
    const times = this.mapSample(() => this.optionalTime(column, unit)).filter((time) => time > 0n);
    const cells = this.mapSample(() => this.text(column)).filter((cell) => !isMissingTime(cell));
    const loss = cells.length > 0 && findTimeLoss(cells, times, unit);
    if (loss) throw this.inputError(column, `shows that ${loss}. ${USE_THE_ORIGINAL}`);
  }

  private startBlock(block: RowBlock): void {
    this.block = block;
    for (const converted of [this.numbers, this.texts, this.times]) converted.fill(undefined);
  }

  private convertNumbers(column: number): Float64Array {
    this.numbers[column] = this.block.numbers(column, isPoint(this.mark));
    return this.numbers[column];
  }

  private parseNumber(column: number, placeholder: number): number {
    return this.parse(column, (cell) => parseNumber(cell, this.mark, placeholder));
  }

  private parseTime(column: number, unit: TimeUnit): bigint {
    return this.parse(column, (cell) => parseTime(cell, unit, this.mark));
  }
}
