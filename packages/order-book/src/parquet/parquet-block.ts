import { formatCount } from '../errors.ts';
import { NOT_PLAIN, type RowBlock } from '../table/block.ts';
import { parseTexts } from '../text/string-block.ts';
import { type TimeUnit, UNIT_LENGTH } from '../text/times.ts';
import { formatTime, MAX_TIME, SECOND, TWO_TO_32 } from '../time.ts';
import type { ColumnType } from './footer.ts';
import { NO_INTEGER, type Values } from './values.ts';

/** The high half of the integers that a double may not hold exactly. */
const INEXACT_HIGH = 2 ** 21;
const NO_INTEGER_HIGH = -(2 ** 31);

function integersToNumbers(integers: BigInt64Array): Float64Array {
  const halves = new Int32Array(integers.buffer, integers.byteOffset, 2 * integers.length);
  const numbers = new Float64Array(integers.length);
  for (let row = 0; row < numbers.length; row++) {
    const high = halves[2 * row + 1];
    const low = halves[2 * row] >>> 0;
    if (high < INEXACT_HIGH && high > -INEXACT_HIGH) numbers[row] = high * TWO_TO_32 + low;
    else numbers[row] = high === NO_INTEGER_HIGH && low === 0 ? Number.NaN : NOT_PLAIN;
  }
  return numbers;
}

function integersToTimes(integers: BigInt64Array, unit: TimeUnit): BigInt64Array {
  const times = new BigInt64Array(integers.length);
  const scale = UNIT_LENGTH[unit];
  const [first, end] = BigInt64Array.of(1_000_000_000n, 9_000_000_000n).map(
    (seconds) => (seconds * SECOND) / scale,
  );
  for (let row = 0; row < times.length; row++) {
    if (integers[row] >= first && integers[row] < end) times[row] = BigInt.asIntN(64, integers[row] * scale);
  }
  return times;
}

/** Rows of a Parquet file. As text, each cell is what pandas would write in a CSV file. */
export class ParquetBlock implements RowBlock {
  constructor(
    private readonly types: readonly ColumnType[],
    /** By column. Only those that were asked for are present. */
    private readonly values: Values[],
    readonly count: number,
    private readonly rowsBefore: number,
    readonly progress: number,
  ) {}

  place(row: number): string {
    return `row ${formatCount(this.rowsBefore + row + 1)}`;
  }

  cell(row: number, column: number): string {
    const value = this.values[column][row];
    if (value === NO_INTEGER || Number.isNaN(value)) return '';
    const { timestamp } = this.types[column];
    const time = timestamp ? (value as bigint) * UNIT_LENGTH[timestamp.unit] : -1n;
    if (time < 0n || time > MAX_TIME) return String(value);
    return timestamp?.isUtc ? formatTime(time) : formatTime(time).slice(0, -1);
  }

  texts(column: number): string[] {
    const values = this.values[column];
    return Array.isArray(values)
      ? values
      : Array.from({ length: this.count }, (_, row) => this.cell(row, column));
  }

  numbers(column: number): Float64Array {
    const values = this.values[column];
    if (values instanceof Float64Array) return values;
    if (Array.isArray(values) || this.types[column].timestamp) return parseTexts(this.texts(column), true);
    return integersToNumbers(values);
  }

  times(column: number, unit: TimeUnit): BigInt64Array {
    const values = this.values[column];
    if (!(values instanceof BigInt64Array)) return new BigInt64Array(this.count);
    return integersToTimes(values, this.types[column].timestamp?.unit ?? unit);
  }
}
