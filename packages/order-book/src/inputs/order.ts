import { createHash } from 'node:crypto';
import { batchesOf, bookKey, type RowBatch, type RowSource, SLOTS } from '../rows.ts';
import { compareTimes } from '../time.ts';
import type { BatchReader, FileThreads } from './file-threads.ts';
import { firstTimes } from './recipe.ts';
import { compareText } from './walk.ts';

/** Sources in the order to read them. */
export interface OrderedSources {
  /** Sorted by the time of their first rows, with duplicates removed. */
  sources: RowSource[];
  /** Maps each duplicate source to the earlier source that has the same rows. */
  copies: Map<RowSource, RowSource>;
}

interface FirstRow {
  source: RowSource;
  time: bigint;
  /** Equal for sources whose first rows are equal. */
  key: string;
}

async function readFirstRow(source: RowSource, read: BatchReader): Promise<FirstRow> {
  for await (const { count, time, books, book, price } of read(source)) {
    if (count === 0) continue;
    const key = `${time[0]} ${books[book[0]]?.symbol} ${books[book[0]]?.venue} ${price.subarray(0, SLOTS)}`;
    return { source, time: time[0], key };
  }
  return { source, time: 0n, key: `no rows in ${source.name}` };
}

function countEach<T>(values: T[]): Map<T, number> {
  const counts = new Map<T, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return counts;
}

/** A source is not read if its first time is known and no other starts then, since it cannot be a copy. */
async function findFirstRows(
  given: RowSource[],
  threads: FileThreads,
  signal: AbortSignal | undefined,
): Promise<FirstRow[]> {
  const found = new Map<RowSource, FirstRow>();
  async function readAll(sources: RowSource[]): Promise<void> {
    const read = threads.reader(sources, true);
    for (const source of sources) {
      signal?.throwIfAborted();
      found.set(source, await readFirstRow(source, read));
    }
  }
  const known = given.flatMap((source) => {
    const time = firstTimes.get(source.batches);
    return time === undefined ? [] : { source, time, key: `${time}` };
  });
  for (const row of known) found.set(row.source, row);
  await readAll(given.filter((source) => !found.has(source)));
  const countByTime = countEach([...found.values()].map(({ time }) => time));
  await readAll(known.filter(({ time }) => countByTime.get(time) !== 1).map(({ source }) => source));
  return [...found.values()];
}

function columnsOf(batch: RowBatch): NodeJS.TypedArray[] {
  const { count, book, time, exchangeTime, flags, event, tradeVolume, price, size } = batch;
  const prices = price.subarray(0, count * SLOTS);
  return [
    ...[book, time, flags, event].map((column) => column.subarray(0, count)),
    exchangeTime.subarray(0, count).map((given, row) => given || time[row]),
    tradeVolume.subarray(0, count).map((volume) => volume + 0),
    // NaN and zero each have several bit patterns, and an empty level's size means nothing.
    prices.map((value) => (Number.isNaN(value) ? Number.POSITIVE_INFINITY : value + 0)),
    size.subarray(0, count * SLOTS).map((value, slot) => (Number.isNaN(prices[slot]) ? 0 : value)),
    ...batch.extra.map((column) => column.subarray(0, count)),
  ];
}

/** Hashes all of a source's rows. Each column has its own hash, so that the batch size does not affect the result. */
async function digest(source: RowSource, signal: AbortSignal | undefined): Promise<string> {
  const hashes = [createHash('sha256')];
  let books: RowBatch['books'] = [];
  for await (const batch of batchesOf(source, signal)) {
    signal?.throwIfAborted();
    for (const [index, column] of columnsOf(batch).entries()) {
      hashes[index] ??= createHash('sha256');
      hashes[index].update(column);
    }
    books = batch.books;
  }
  for (const book of books) hashes[0].update(bookKey(book));
  return hashes.map((hash) => hash.digest('hex')).join('');
}

/** Sorts sources by time, and sets aside those that duplicate another. */
export async function orderSources(
  given: RowSource[],
  threads: FileThreads,
  signal: AbortSignal | undefined,
): Promise<OrderedSources> {
  const ordered: OrderedSources = { sources: [], copies: new Map() };
  if (given.length <= 1) return { ...ordered, sources: given };

  const firstRows = await findFirstRows(given, threads, signal);
  const countByKey = countEach(firstRows.map(({ key }) => key));
  firstRows.sort((a, b) => compareTimes(a.time, b.time) || compareText(a.source.name, b.source.name));

  const originals = new Map<string, RowSource>();
  for (const { source, key } of firstRows) {
    // Only sources whose first rows are equal need to be read in full and compared.
    const contents = countByKey.get(key) === 1 ? key : await digest(source, signal);
    const original = originals.get(contents);
    if (original) ordered.copies.set(source, original);
    else {
      originals.set(contents, source);
      ordered.sources.push(source);
    }
  }
  return ordered;
}
