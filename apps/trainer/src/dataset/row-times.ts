// The times of scored rows, for the host. They stay on the device, and the host keeps the few pages that it last looked at.
import { rowIndex, rowwise, whole } from '@warpline/kernel';
import { cached } from '../kernel-cache.ts';
import type { Times } from '../stats/blocks.ts';
import { runningTotals, sum } from '../stats/describe.ts';
import { firstWhere, rangeAt } from '../stats/search.ts';
import type { Snapshots } from './snapshots.ts';
import { byBook, type Span } from './spans.ts';

/** `count` rows of a span: evenly spaced ones from `first` on, and then the span's last. */
export interface SpacedRows {
  readonly span: Span;
  readonly first: number;
  readonly count: number;
}

/** A page has this many times, shared out among the books, which are all gone through together. */
const PAGE_TIMES = 2 ** 16;
const MIN_PAGE_TIMES = 2 ** 12;
const PAGES_PER_BOOK = 3;
const SPARE_PAGES = 8;

/** For each range: where it ends among the page's rows, where it starts, and its first and last rows. */
const gatherTimes = rowwise(
  (page: {
    index: number;
    ranges: readonly (readonly number[])[];
    stride: number;
    times: readonly number[];
  }) => {
    const { index, ranges, stride, times } = page;
    const [end, start, first, last] = ranges[rangeAt(ranges, index)];
    return { time: times[index === end - 1 ? last : first + (index - start) * stride] };
  },
  cached('gatherTimes'),
);

/** The times of some rows, which are `stride` apart in each span, for each of the survey's books. */
export function rowTimes(
  { device, survey, columns }: Snapshots,
  parts: readonly SpacedRows[],
  stride: number,
): Times[] {
  const ends = runningTotals(parts.map(({ count }) => count));
  const spans = parts.map(({ span }) => span);
  const lengths = byBook(survey, spans, parts).map((own) => sum(own.map(({ count }) => count)));
  const books = lengths.filter((length) => length > 0).length;
  const size = Math.max(MIN_PAGE_TIMES, Math.floor(PAGE_TIMES / Math.max(books, 1)));
  const pages = new Map<number, BigInt64Array>();

  function read(page: number): BigInt64Array {
    const [from, to] = [page * size, Math.min((page + 1) * size, ends[ends.length - 1])];
    const table: number[] = [];
    for (let at = firstWhere(0, ends.length, (part) => ends[part] > from); (ends[at - 1] ?? 0) < to; at++) {
      const { span, first, count } = parts[at];
      table.push(ends[at] - from, ends[at] - count - from, first, span.to - 1);
    }
    using ranges = device.from(Int32Array.from(table), [table.length / 4, 4]);
    using time = device.tensor('i64', [to - from]);
    gatherTimes({ index: rowIndex, ranges: whole(ranges), stride, times: whole(columns.times) }, { time });
    const [oldest, spare] =
      pages.size < SPARE_PAGES + PAGES_PER_BOOK * books ? [] : (pages.entries().next().value ?? []);
    if (oldest !== undefined) pages.delete(oldest);
    const times = time.readSync(spare?.length === to - from ? spare : undefined);
    pages.set(page, times);
    return times;
  }

  return runningTotals(lengths).map((end, book) => ({
    length: lengths[book],
    at(row) {
      const index = end - lengths[book] + row;
      const page = Math.floor(index / size);
      return (pages.get(page) ?? read(page))[index - page * size];
    },
  }));
}
