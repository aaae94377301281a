import { BookList } from '../../book-list.ts';
import { InputError, quote } from '../../errors.ts';
import type { DataFile } from '../../io/file.ts';
import type { RowBatch, RowSource } from '../../rows.ts';
import { MAX_SIZE } from '../../table/row-reader.ts';
import { firstJsonLine, readJsonLines } from '../../text/json-lines.ts';
import { parseSimple } from '../../text/numbers.ts';
import { MIN_TIME, UNIT_LENGTH } from '../../text/times.ts';
import { MAX_TIME } from '../../time.ts';
import { BookBuilder } from './book-builder.ts';
import { type Message, PlainLevels, parseMessage } from './bybit-message.ts';

/** Bybit writes prices and sizes as strings. Returns NaN for anything that is not a number. */
function toNumber(value: unknown): number {
  if (typeof value === 'number') return value;
  if (typeof value !== 'string' || value.trim() === '') return Number.NaN;
  const simple = parseSimple(value, true);
  return Number.isNaN(simple) ? Number(value) : simple;
}

/** Each line is one message of the order-book stream. */
class BybitUpdates {
  readonly builder: BookBuilder;
  private readonly list: BookList;
  /** The stream that each book comes from. */
  private readonly topics: unknown[] = [];
  private lastSymbol = '';
  private lastIndex = 0;
  private line = 0;

  constructor(private readonly file: string) {
    this.list = new BookList(file);
    this.builder = new BookBuilder(this.list.books, () => this.location());
  }

  apply(text: string, line: number): void {
    this.line = line;
    const { topic, type, ts, cts, data } = this.parse(text);
    const isDelta = type === 'delta' || /^delta$/i.test(`${type}`);
    const isSnapshot = !isDelta && /^snapshot$/i.test(`${type}`);
    if (!data || !(isSnapshot || isDelta))
      throw this.inputError("the line is not a snapshot or a delta of Bybit's order book. Remove it.");
    const id = toNumber(data.u);
    if (!Number.isSafeInteger(id))
      throw this.inputError('the update id "u" is missing. Fix or remove the line.');

    const index = this.bookIndex(data.s, topic);
    const book = this.builder.startMessage(
      index,
      this.time('ts', ts),
      cts == null ? 0n : this.time('cts', cts),
    );
    this.builder.countRow();
    if (!isSnapshot && id === book.sequence) return;
    // After a restart of its service, Bybit sends the whole book with the id 1.
    if (isSnapshot || (id === 1 && book.sequence > 1)) book.startSnapshot();
    else if (id !== book.sequence + 1) book.invalidate();
    book.sequence = id;
    this.setLevels(true, data.b);
    this.setLevels(false, data.a);
  }

  private parse(text: string): Message {
    try {
      return parseMessage(text);
    } catch {
      throw this.inputError(
        'the line is not a whole JSON record. If the file is cut short, download it again.',
      );
    }
  }

  private bookIndex(symbol: unknown, topic: unknown): number {
    if (typeof symbol !== 'string' || symbol.trim() === '')
      throw this.inputError('the symbol "s" is missing. Fix or remove the line.');
    if (symbol !== this.lastSymbol)
      this.lastIndex = this.list.indexOf({ symbol: symbol.trim().toUpperCase(), venue: 'bybit' });
    this.lastSymbol = symbol;
    this.topics[this.lastIndex] ??= topic;
    if (topic !== this.topics[this.lastIndex]) {
      const both = [this.topics[this.lastIndex], topic].map((name) => quote(`${name}`)).join(' and ');
      throw this.inputError(`one book comes from two streams, ${both}. Keep only one of them.`);
    }
    return this.lastIndex;
  }

  private time(field: string, value: unknown): bigint {
    const count = toNumber(value);
    const time = Number.isSafeInteger(count) ? BigInt(count) * UNIT_LENGTH.milliseconds : 0n;
    if (time < MIN_TIME || time > MAX_TIME)
      throw this.inputError(`"${field}" is not a time in milliseconds since 1970. Fix or remove the line.`);
    return time;
  }

  private setLevels(isBid: boolean, levels: unknown): void {
    if (levels instanceof PlainLevels) {
      while (levels.hasMore) this.builder.setLevel(isBid, levels.next(), levels.next());
      return;
    }
    for (const level of Array.isArray(levels) ? levels : [undefined]) {
      const price = Array.isArray(level) ? toNumber(level[0]) : Number.NaN;
      const size = toNumber(level?.[1]);
      if (!Number.isFinite(price) || !(size >= 0 && size < MAX_SIZE))
        throw this.inputError(
          `"${isBid ? 'b' : 'a'}" is not a list of prices and sizes. Fix or remove the line.`,
        );
      this.builder.setLevel(isBid, price, size);
    }
  }

  private location(): { file: string; place: string } {
    return { file: this.file, place: `line ${this.line}` };
  }

  private inputError(reason: string): InputError {
    return new InputError(reason, this.location());
  }
}

async function* readMessages(file: DataFile, top: string[]): AsyncGenerator<RowBatch> {
  const updates = new BybitUpdates(file.name);
  for await (const { records, progress } of readJsonLines(file, top)) {
    updates.builder.startBatch(records.length);
    for (const { text, line } of records) updates.apply(text, line);
    updates.builder.endMessage();
    yield updates.builder.takeBatch(progress);
  }
}

/** Whether a file's first lines are messages of Bybit's order-book stream, perhaps under a title. */
export function isBybitJson(top: string[]): boolean {
  return /^\s*\{.*"topic"\s*:\s*"orderbook\./i.test(firstJsonLine(top));
}

/** One of Bybit's order-book downloads. `top` is its first lines. */
export function bybitSource(file: DataFile, top: string[]): RowSource {
  return {
    name: file.name,
    format: 'bybit-updates',
    bytes: file.size,
    batches: (signal) => readMessages({ ...file, signal }, top),
  };
}
