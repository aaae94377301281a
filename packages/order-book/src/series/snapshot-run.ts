import type { Instant } from '../time.ts';
import { Hash } from './hash.ts';
import { NormalizedLevels } from './levels.ts';
import type { Snapshot } from './snapshot.ts';

/**
 * What ended a series: a long time without a snapshot, a halt, a book clear, a new contract, a gap in level updates,
 * or the data's end.
 */
export type SeriesEnd = 'pause' | 'halt' | 'clear' | 'roll' | 'gap' | 'end';

/** Receives the snapshots of one series. It must copy what it wants to keep. */
export interface SeriesSink {
  add(run: SnapshotRun): void;
  close(end: SeriesEnd): void;
}

/** So few snapshots stay in the processor's cache while the sink goes over them several times. */
export const RUN_SNAPSHOTS = 1024;

/** The columns of times. */
export const CLOCKS = ['time', 'until', 'exchangeTime', 'exchangeUntil'] as const;

const newTimes = (): Uint32Array => new Uint32Array(2 * RUN_SNAPSHOTS);

/**
 * Consecutive snapshots of one series, whose levels lie in one batch. A sink takes many at once, in short loops. The
 * columns are those of a chunk, with times as halves.
 */
export class SnapshotRun {
  count = 0;
  levels = new NormalizedLevels(0);
  /** Each snapshot's row in `levels`. */
  readonly rows = new Int32Array(RUN_SNAPSHOTS);
  readonly time = newTimes();
  readonly until = newTimes();
  readonly exchangeTime = newTimes();
  readonly exchangeUntil = newTimes();
  readonly day = new Int32Array(RUN_SNAPSHOTS);
  readonly tradeVolume = new Float32Array(RUN_SNAPSHOTS);
  readonly isTrade = new Uint8Array(RUN_SNAPSHOTS);
  readonly extra: Float32Array;
  /** Whether all came from sources that hold every event. */
  hasEveryEvent = true;
  private readonly tradeBits = new Int32Array(this.tradeVolume.buffer);
  private readonly extraBits: Int32Array;
  private sink: SeriesSink | undefined;

  constructor(readonly extraCount: number) {
    this.extra = new Float32Array(RUN_SNAPSHOTS * extraCount);
    this.extraBits = new Int32Array(this.extra.buffer);
  }

  /** Adds a series' next snapshot, which lasts until two times: by the receiver's clock, and by the exchange's. */
  add(sink: SeriesSink, snapshot: Snapshot, until: Instant, exchangeUntil: Instant): void {
    const index = this.stage(sink, snapshot);
    until.store(this.until, index);
    exchangeUntil.store(this.exchangeUntil, index);
    this.hasEveryEvent &&= snapshot.hasEveryEvent;
    this.count++;
  }

  /** Puts a snapshot after the last without counting it, since its end is not known, and returns its index. */
  stage(sink: SeriesSink, snapshot: Snapshot): number {
    if (sink !== this.sink || snapshot.levels !== this.levels || this.count === RUN_SNAPSHOTS) {
      this.flush();
      this.sink = sink;
      this.levels = snapshot.levels;
    }
    const { count } = this;
    this.rows[count] = snapshot.row;
    snapshot.time.store(this.time, count);
    snapshot.exchangeTime.store(this.exchangeTime, count);
    this.day[count] = snapshot.day;
    this.tradeVolume[count] = snapshot.tradeVolume;
    this.isTrade[count] = snapshot.isTrade ? 1 : 0;
    if (this.extraCount > 0) this.extra.set(snapshot.extra, count * this.extraCount);
    return count;
  }

  /** Reads the staged snapshot's row, times and trades. */
  unstage(snapshot: Snapshot): void {
    const { count } = this;
    snapshot.row = this.rows[count];
    snapshot.time.load(this.time, count);
    snapshot.exchangeTime.load(this.exchangeTime, count);
    snapshot.tradeVolume = this.tradeVolume[count];
    snapshot.isTrade = this.isTrade[count] === 1;
  }

  /** Gives the snapshots to their sink. This must happen before their levels change, and before the series ends. */
  flush(): void {
    if (this.count === 0) return;
    this.sink?.add(this);
    this.count = 0;
    this.hasEveryEvent = true;
  }

  /** Hashes the books, the trades, the extra columns and the receive times. */
  addTo(total: Hash): void {
    const { count, rows, time, until, day, tradeBits, isTrade, extraBits, extraCount } = this;
    const levelHashes = this.levels.hash;
    const hash = new Hash().resume(total.low, total.high);
    for (let index = 0; index < count; index++) {
      hash.mix(tradeBits[index], 2 * day[index] + isTrade[index]);
      hash.mix(levelHashes[2 * rows[index]], levelHashes[2 * rows[index] + 1]);
      hash.mix(time[2 * index], time[2 * index + 1]);
      hash.mix(until[2 * index], until[2 * index + 1]);
      for (let at = index * extraCount, end = at + extraCount; at < end; at += 2)
        hash.mix(extraBits[at], at + 1 < end ? extraBits[at + 1] : 0);
    }
    total.resume(hash.low, hash.high);
  }

  /** Hashes the exchange's times where they differ from the receive times. Returns whether any snapshot's own time does. */
  addExchangeTimesTo(total: Hash): boolean {
    const { count, time, until, exchangeTime, exchangeUntil } = this;
    const hash = new Hash().resume(total.low, total.high);
    let differences = 0;
    for (let low = 0, high = 1; low < 2 * count; low += 2, high += 2) {
      const difference = (exchangeTime[low] ^ time[low]) | (exchangeTime[high] ^ time[high]);
      if (difference === 0 && exchangeUntil[low] === until[low] && exchangeUntil[high] === until[high])
        continue;
      differences |= difference;
      hash.mix(exchangeTime[low], exchangeTime[high]);
      hash.mix(exchangeUntil[low], exchangeUntil[high]);
      hash.mix(time[low], time[high]);
    }
    total.resume(hash.low, hash.high);
    return differences !== 0;
  }
}
