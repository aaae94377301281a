import type { Instant } from '../time.ts';
import type { Hash } from './hash.ts';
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

/** Where each field is among a snapshot's 32-bit words. They are in the order in which the fingerprint takes them. */
export const WORD = { tradeVolume: 0, dayAndIsTrade: 1, levelsHash: 2, time: 4, until: 6, extra: 8 } as const;

/** So few snapshots stay in the processor's cache while the sink goes over them several times. */
const CAPACITY = 256;
const EXCHANGE_WORDS = new Int32Array(6);

/** Consecutive snapshots of one series, whose levels lie in one batch. A sink takes many at once, in short loops. */
export class SnapshotRun {
  count = 0;
  levels = new NormalizedLevels(0);
  /** Each snapshot's row in `levels`. */
  readonly rows = new Int32Array(CAPACITY);
  /** The number of words per snapshot, which is even. */
  readonly stride: number;
  /** Each snapshot's fields, as {@link WORD} lays them out, and other views of the same memory. */
  readonly words: Int32Array;
  readonly floats: Float32Array;
  readonly pairs: BigInt64Array;
  /** Each snapshot's `time` and `until` by the exchange's clock. */
  readonly exchangeTimes = new BigInt64Array(2 * CAPACITY);
  private readonly exchangeWords = new Int32Array(this.exchangeTimes.buffer);
  /** Whether any snapshot's two times differ, and whether all came from sources that hold every event. */
  hasExchangeTimes = false;
  hasEveryEvent = true;
  private sink: SeriesSink | undefined;

  constructor(readonly extraCount: number) {
    this.stride = WORD.extra + extraCount + (extraCount % 2);
    this.words = new Int32Array(CAPACITY * this.stride);
    this.floats = new Float32Array(this.words.buffer);
    this.pairs = new BigInt64Array(this.words.buffer);
  }

  /** Adds a series' next snapshot, which lasts until two times: by the receiver's clock, and by the exchange's. */
  add(sink: SeriesSink, snapshot: Snapshot, until: Instant, exchangeUntil: Instant): void {
    if (sink !== this.sink || snapshot.levels !== this.levels) {
      this.flush();
      this.sink = sink;
      this.levels = snapshot.levels;
    }
    if (this.extraCount > 0) this.floats.set(snapshot.extra, this.count * this.stride + WORD.extra);
    this.hasEveryEvent &&= snapshot.hasEveryEvent;
    this.append(snapshot, until, exchangeUntil);
  }

  /** Like `add`, for a snapshot without extra columns that has the series, the batch and the source of the last. */
  append(snapshot: Snapshot, until: Instant, exchangeUntil: Instant): void {
    const { words, exchangeWords, count } = this;
    const { row, time, exchangeTime } = snapshot;
    const { hash } = this.levels;
    const at = count * this.stride;
    this.rows[count] = row;
    this.floats[at + WORD.tradeVolume] = snapshot.tradeVolume;
    words[at + WORD.dayAndIsTrade] = 2 * snapshot.day + (snapshot.isTrade ? 1 : 0);
    words[at + WORD.levelsHash] = hash[2 * row];
    words[at + WORD.levelsHash + 1] = hash[2 * row + 1];
    words[at + WORD.time] = time.low;
    words[at + WORD.time + 1] = time.high;
    words[at + WORD.until] = until.low;
    words[at + WORD.until + 1] = until.high;
    exchangeWords[4 * count] = exchangeTime.low;
    exchangeWords[4 * count + 1] = exchangeTime.high;
    exchangeWords[4 * count + 2] = exchangeUntil.low;
    exchangeWords[4 * count + 3] = exchangeUntil.high;
    if (!exchangeTime.equals(time)) this.hasExchangeTimes = true;
    if (++this.count === CAPACITY) this.flush();
  }

  /** Gives the snapshots to their sink. This must happen before their levels change, and before the series ends. */
  flush(): void {
    if (this.count === 0) return;
    this.sink?.add(this);
    this.count = 0;
    this.hasExchangeTimes = false;
    this.hasEveryEvent = true;
  }

  /** A snapshot's trading day, as YYYYMMDD. */
  dayAt(index: number): number {
    return this.words[index * this.stride + WORD.dayAndIsTrade] >> 1;
  }

  /** Reads a snapshot's time into an instant. */
  timeAt(index: number, into: Instant): Instant {
    const at = index * this.stride + WORD.time;
    return into.set(this.words[at + 1], this.words[at]);
  }

  /** Adds the books, the trades, the extra columns and the receive times to one hash, and the exchange's times to another. */
  addTo(hash: Hash, exchangeHash: Hash): void {
    const { words, pairs, exchangeTimes, exchangeWords, count, stride } = this;
    hash.add(words, 0, count * stride);
    for (let index = 0, at = WORD.time; index < count; index++, at += stride) {
      if (
        exchangeTimes[2 * index] === pairs[at >> 1] &&
        exchangeTimes[2 * index + 1] === pairs[(at >> 1) + 1]
      )
        continue;
      for (let word = 0; word < 4; word++) EXCHANGE_WORDS[word] = exchangeWords[4 * index + word];
      EXCHANGE_WORDS[4] = words[at];
      EXCHANGE_WORDS[5] = words[at + 1];
      exchangeHash.add(EXCHANGE_WORDS, 0, 6);
    }
  }
}
