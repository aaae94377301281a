import type { SnapshotColumns } from '@warpline/order-book';

/** Up to this size, f32 holds every whole number. */
const MAX_EXACT = 2 ** 24;

/** One series' snapshots of one trading day. */
export interface SeriesDay {
  /** As YYYYMMDD. */
  readonly day: number;
  /** The number of the series' snapshots before them. */
  readonly offset: number;
  readonly firstTime: bigint;
  lastTime: bigint;
}

/** What the host keeps of one series' chunks, while the rest goes to the device. */
export class ChunkNotes {
  readonly days: SeriesDay[] = [];
  /** The indices of the extra columns whose values are so large that f32 cannot hold each whole number. */
  readonly roundedColumns = new Set<number>();

  /** Takes in the series' next chunk. */
  add({ offset, count, day, time, extra }: SnapshotColumns): void {
    for (let from = 0, to = 0; from < count; from = to) {
      to = day.lastIndexOf(day[from]) + 1;
      const [latest, lastTime] = [this.days.at(-1), time[to - 1]];
      if (latest?.day === day[from]) latest.lastTime = lastTime;
      else this.days.push({ day: day[from], offset: offset + from, firstTime: time[from], lastTime });
    }
    for (let at = 0; at < extra.length; at++) {
      if (Math.abs(extra[at]) > MAX_EXACT) this.roundedColumns.add(at % (extra.length / count));
    }
  }
}
