import type { Tensor } from '@warpline/cuda-core';
import { rowwise, whole } from '@warpline/kernel';
import type { Survey } from '@warpline/order-book';
import { cached } from '../kernel-cache.ts';
import { median } from '../stats/describe.ts';

/** A book's median delay is taken on about this many snapshots, evenly spaced. */
const SAMPLES = 1000;

const delayAt = rowwise(({ row, times, sent }: { row: number; times: number[]; sent: number[] }) => {
  return { nanoseconds: times[row] - sent[row] };
}, cached('delayAt'));

/** Each book's median delay from the exchange to the recorder in milliseconds, or null if it has no exchange times. */
export async function measureFeedDelays(
  { books, series }: Survey,
  times: Tensor<'i64'>,
  exchangeTimes: Tensor<'i64'>,
): Promise<(number | null)[]> {
  const rows = books.map((): number[] => []);
  for (const { book, start, snapshots } of series.filter(({ hasExchangeTimes }) => hasExchangeTimes)) {
    const stride = Math.ceil(books[book].snapshots / SAMPLES);
    for (let offset = 0; offset < snapshots; offset += stride) rows[book].push(start + offset);
  }
  if (rows.every(({ length }) => length === 0)) return rows.map(() => null);
  using row = times.device.from(Int32Array.from(rows.flat()));
  using nanoseconds = times.device.tensor('i64', row.shape);
  delayAt({ row, times: whole(times), sent: whole(exchangeTimes) }, { nanoseconds });
  const delays = await nanoseconds.read();
  let next = 0;
  return rows.map((own) => median(own.map(() => Number(delays[next++]) / 1e6)));
}
