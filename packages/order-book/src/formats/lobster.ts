import { DateTime } from 'luxon';
import { NEW_YORK } from '../calendar.ts';
import { formatCount, InputError } from '../errors.ts';
import type { DataFile } from '../io/file.ts';
import { EVENT, LEVELS, RowBatch, type RowSource, rowPlaces, SLOTS } from '../rows.ts';
import type { RowBlock } from '../table/block.ts';
import { RowReader } from '../table/row-reader.ts';
import { readCsv } from '../text/csv.ts';
import { CellError, type DecimalMark, isNumber, plainNumber, USE_THE_ORIGINAL } from '../text/numbers.ts';
import { StringBlock } from '../text/string-block.ts';
import { fractionToNanoseconds, looksRounded } from '../text/times.ts';
import { Instant, SECOND } from '../time.ts';
import { findLobsterLayout, type LobsterLayout, type LobsterName } from './lobster-files.ts';

const EMPTY_LEVEL = 9_999_999_999;
const PRICE_SCALE = 10_000;
const TYPE = { execution: 4, hiddenExecution: 5, auction: 6, halt: 7 };
const COLUMN = { time: 0, type: 1, size: 3, price: 4, direction: 5 };
/** From this day on, Nasdaq's feed gives every hidden execution the same direction. */
const HIDDEN_SIDE_UNKNOWN_FROM = '2014-07-14';

/** Seconds as LOBSTER writes them. After five digits, the point cannot be a thousands separator. */
const STANDARD_SECONDS = /^[1-7]\d{4}\.\d{1,9}$/;

/** Seconds after midnight, as nanoseconds. */
function parseSeconds(cell: string, mark: DecimalMark): number {
  if (STANDARD_SECONDS.test(cell)) return Math.round(Number(cell) * 1e9);
  const plain = plainNumber(cell, mark);
  // numpy's scientific notation keeps every digit. A spreadsheet's keeps too few even for milliseconds.
  const [whole, decimals = ''] = (/e/i.test(plain) ? Number(plain).toFixed(9) : plain).split('.');
  if (/^\d(\.\d{0,6})?E/.test(plain))
    throw new CellError(`was rounded when the file was saved. ${USE_THE_ORIGINAL}`);
  if (!/^\d+$/.test(whole) || Number(whole) > 86_400) {
    throw new CellError('is not a number of seconds after midnight. Fix or remove the line.');
  }
  return Number(whole) * 1e9 + fractionToNanoseconds(decimals);
}

/**
 * The time that seconds count from. It is computed back from noon, so it is right on a day when the clocks change.
 */
function findMidnight(date: string, file: string): Instant {
  const noon = DateTime.fromISO(`${date}T12:00`, { zone: NEW_YORK.timeZone });
  if (!noon.isValid || noon.year < 1990 || noon.year > 2200) {
    throw new InputError(
      `${date} in its name is not a valid trading date. Restore the file's original name.`,
      {
        file,
      },
    );
  }
  return Instant.of(BigInt(noon.toSeconds() - 12 * 3600) * SECOND);
}

/** One file of a LOBSTER pair, read row by row in step with the other. */
class PairedFile {
  reader!: RowReader;
  block: RowBlock = new StringBlock(0);
  /** The next row of `block`. */
  row = 0;
  private readonly blocks: AsyncGenerator<RowBlock>;

  constructor(
    readonly file: DataFile,
    readonly layout: LobsterLayout,
  ) {
    this.blocks = readCsv(file, layout);
  }

  /** Returns the number of buffered rows, after reading more if there were none. Returns 0 at the end of the file. */
  async available(): Promise<number> {
    if (this.row === this.block.count) {
      const { done, value } = await this.blocks.next();
      if (done) return 0;
      this.block = value;
      this.row = 0;
      this.reader ??= new RowReader(this.file.name, this.layout, value);
    }
    return this.block.count - this.row;
  }

  step(): void {
    this.reader.moveTo(this.block, this.row++);
  }

  async close(): Promise<void> {
    await this.blocks.return(undefined);
  }
}

function readSeconds({ reader, layout }: PairedFile): number {
  const column = layout.positions[COLUMN.time];
  const plain = reader.plainNumber(column);
  if (plain >= 10_000 && plain < 80_000) return Math.round(plain * 1e9);
  return reader.parse(column, (cell) => parseSeconds(cell, reader.mark));
}

/**
 * LOBSTER writes three or nine decimals. A spreadsheet keeps five, or as few as it displays. Fewer than three are
 * accepted as samples at chosen times, unless several rows share a time.
 */
function checkSecondsPrecision(messages: PairedFile): void {
  const { reader, layout } = messages;
  const times = reader.mapSample(() => BigInt(readSeconds(messages)));
  const collide = new Set(times).size < times.length;
  const steps = collide ? [4n, 5n, 7n, 8n, 9n] : [4n, 5n];
  if (steps.some((digits) => looksRounded(times, 10n ** digits))) {
    const problem = `shows that the times were rounded when the file was saved. ${USE_THE_ORIGINAL}`;
    throw reader.inputError(layout.positions[COLUMN.time], problem);
  }
}

function decodeEvent({ reader, layout }: PairedFile, date: string, batch: RowBatch, row: number): void {
  const { positions } = layout;
  const type = reader.integer(positions[COLUMN.type]);
  if (type < 1 || type > TYPE.halt) {
    throw reader.inputError(
      positions[COLUMN.type],
      'is not an event type from 1 to 7. Fix or remove the line.',
    );
  }
  const size = reader.count(positions[COLUMN.size]);
  const price = reader.number(positions[COLUMN.price]);
  const direction = reader.integer(positions[COLUMN.direction]);
  if (type < TYPE.auction && Math.abs(direction) !== 1) {
    throw reader.inputError(positions[COLUMN.direction], 'is neither 1 nor -1. Fix or remove the line.');
  }

  if (type === TYPE.halt) batch.event[row] = price === 1 ? EVENT.resume : EVENT.halt;
  else batch.event[row] = type >= TYPE.execution ? EVENT.trade : EVENT.quote;
  const sided = type === TYPE.execution || (type === TYPE.hiddenExecution && date < HIDDEN_SIDE_UNKNOWN_FROM);
  // The direction is the resting order's, so the taker's is its opposite.
  batch.tradeVolume[row] = sided ? -direction * size : 0;
}

function decodeLevels({ reader, layout }: PairedFile, batch: RowBatch, row: number): void {
  const pairs = Math.min(SLOTS, layout.positions.length / 2);
  for (let pair = 0; pair < pairs; pair++) {
    const column = layout.positions[2 * pair];
    const sizeColumn = layout.positions[2 * pair + 1];
    const slot = row * SLOTS + (pair >> 1) + (pair % 2 === 0 ? LEVELS : 0);
    const price = reader.number(column, EMPTY_LEVEL);
    const empty = Number.isNaN(price);
    if (empty ? reader.number(sizeColumn) > 0 && !isNumber(reader.text(column)) : !Number.isInteger(price)) {
      throw reader.inputError(
        column,
        'is not a whole number, the price times 10,000. Fix or remove the line.',
      );
    }
    batch.price[slot] = price / PRICE_SCALE;
    batch.size[slot] = empty ? 0 : reader.count(sizeColumn);
  }
}

async function* readPair(
  messages: PairedFile,
  books: PairedFile,
  { symbol, date }: LobsterName,
): AsyncGenerator<RowBatch> {
  const midnight = findMidnight(date, messages.file.name);
  const time = new Instant();
  const batch = new RowBatch([{ symbol, venue: 'XNAS', calendar: NEW_YORK }]);
  batch.price.fill(Number.NaN);
  try {
    for (let rows = 0; ; rows += batch.count) {
      const messageRows = await messages.available();
      const bookRows = await books.available();
      if (messageRows === 0 && bookRows === 0) return;
      if (messageRows === 0 || bookRows === 0) {
        const [short, long] = messageRows === 0 ? [messages, books] : [books, messages];
        throw new InputError(
          `the file ends, but ${long.file.name}, the other file of the pair, has more rows. It may be cut short. Download both again.`,
          { file: short.file.name, place: `after row ${formatCount(rows)}` },
        );
      }
      if (rows === 0) checkSecondsPrecision(messages);
      batch.count = Math.min(messageRows, bookRows, batch.capacity);
      batch.progress = books.block.progress;
      const { block, row: first } = messages;
      rowPlaces.set(batch, (row) => block.place(first + row));
      for (let row = 0; row < batch.count; row++) {
        messages.step();
        books.step();
        time.copy(midnight).advance(readSeconds(messages)).store(batch.timeHalves, row);
        decodeEvent(messages, date, batch, row);
        decodeLevels(books, batch, row);
      }
      yield batch;
    }
  } finally {
    await Promise.all([messages.close(), books.close()]);
  }
}

/** A LOBSTER message file and its order-book file, of any depth. */
export async function lobsterSource(
  messages: DataFile,
  books: DataFile,
  name: LobsterName,
): Promise<RowSource> {
  const messageLayout = await findLobsterLayout(messages, 'message');
  const bookLayout = await findLobsterLayout(books, 'orderbook');
  return {
    name: messages.name,
    format: 'lobster',
    bytes: books.size,
    hasEveryEvent: true,
    hasTrades: true,
    batches: (signal) =>
      readPair(
        new PairedFile({ ...messages, signal }, messageLayout),
        new PairedFile({ ...books, signal }, bookLayout),
        name,
      ),
  };
}
