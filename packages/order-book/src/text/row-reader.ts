import { InputError, quote } from '../errors.ts';
import type { CsvLayout, RowBlock } from './csv.ts';
import { CellError, type DecimalMark, findDecimalMark, parseNumber, USE_THE_ORIGINAL } from './numbers.ts';
import { findTimeLoss, isMissingTime, parseTime, type TimeUnit } from './times.ts';

const MAX_SIZE = 1e38; // Sizes are kept as 32-bit floats.

/** Reads the cells of one row at a time. Its errors name the file, the line and the column. */
export class RowReader {
  /** The file's decimal mark, as its first rows show it. */
  readonly mark: DecimalMark;
  private cells: string[] = [];
  private line = 0;

  constructor(
    private readonly file: string,
    private readonly layout: CsvLayout,
    /** The file's first rows, from which its conventions are learned. */
    readonly sample: RowBlock,
  ) {
    this.mark = findDecimalMark(sample.rows, layout.delimiter);
  }

  moveTo(block: RowBlock, row: number): void {
    this.cells = block.rows[row];
    this.line = block.lines[row];
  }

  /** Calls `read` on each of the first rows, and returns the results. */
  mapSample<T>(read: () => T): T[] {
    return this.sample.rows.map((_, row) => {
      this.moveTo(this.sample, row);
      return read();
    });
  }

  /** Makes an error about a cell of this row. `problem` follows the cell's name and text. */
  inputError(column: number, problem: string): InputError {
    return new InputError(`${this.layout.columns[column]} ${quote(this.cells[column])} ${problem}`, {
      file: this.file,
      place: `line ${this.line}`,
    });
  }

  text(column: number): string {
    return this.cells[column].trim();
  }

  /** Runs a parser that throws {@link CellError} on a cell. */
  parse<T>(column: number, parser: (cell: string) => T): T {
    try {
      return parser(this.cells[column]);
    } catch (error) {
      throw this.withLocation(error, column);
    }
  }

  /** A number, or NaN for an empty cell or a magnitude of at least `placeholder`. */
  number(column: number, placeholder?: number): number {
    try {
      return parseNumber(this.cells[column], this.mark, placeholder);
    } catch (error) {
      throw this.withLocation(error, column);
    }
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

  time(column: number, unit: TimeUnit): bigint {
    try {
      return parseTime(this.cells[column], unit, this.mark);
    } catch (error) {
      throw this.withLocation(error, column);
    }
  }

  /** A time, or 0 if the column is absent or the cell stands for no time. */
  optionalTime(column: number | undefined, unit: TimeUnit): bigint {
    return column === undefined || isMissingTime(this.text(column)) ? 0n : this.time(column, unit);
  }

  /** Refuses a file whose times can be read but lost precision when it was saved. */
  checkTimePrecision(column: number, unit: TimeUnit): void {
    const times = this.mapSample(() => this.optionalTime(column, unit)).filter((time) => time > 0n);
    const cells = this.mapSample(() => this.text(column)).filter((cell) => !isMissingTime(cell));
    const loss = cells.length > 0 && findTimeLoss(cells, times, unit);
    if (loss) {
      this.moveTo(this.sample, 0);
      throw this.inputError(column, `shows that ${loss}. ${USE_THE_ORIGINAL}`);
    }
  }

  private withLocation(error: unknown, column: number): unknown {
    return error instanceof CellError ? this.inputError(column, error.message) : error;
  }
}
