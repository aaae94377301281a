// Keeps the snapshots that a survey meets on the device, so that the files need not be parsed again.
import {
  arrayClassOf,
  copy,
  type Device,
  Resource,
  sizeOf,
  type Tensor,
  type TypedArray,
} from '@warpline/cuda-core';
import { rowIndex, rowwise, whole } from '@warpline/kernel';
import { type DraftChunk, LIMITS, type Series, type Survey } from '@warpline/order-book';
import { BLOCK_ROWS, blocksIn } from '../features/recurrences.ts';
import { cached } from '../kernel-cache.ts';
import { rangeAt } from '../stats/search.ts';
import { ChunkNotes } from './chunk-notes.ts';
import type { ChunkWriter, SeriesPart } from './chunk-writer.ts';
import {
  filledNames,
  mapFields,
  RawColumns,
  type RawName,
  rawBytes,
  rawLayout,
  rowsOf,
} from './raw-columns.ts';

/** The bytes that are collected on the host and then copied at once. The GPU has opened by the time they are full. */
const BUFFER_BYTES = 2 ** 25;
/** A new segment on the device takes this share of the rows so far. Each allocation makes V8 collect its garbage. */
const GROWTH = 0.25;
/** The loaded data takes about this many times the memory of its drafts. */
const LOADED_OVER_RAW = 2;
/** With shorter runs than this on average, as among thousands of busy books, it is quicker to parse again. */
const MIN_RUN_ROWS = 64;
const FREE_RUNS = 4096;
const MAX_TICKS = LIMITS.ticks;

/** Consecutive snapshots of a series that lie together in a segment. */
interface Run {
  readonly segment: number;
  readonly from: number;
  count: number;
  readonly tick: number;
  readonly origin: number;
}

type Numbers = readonly number[];

interface Gathering extends Record<'bidPrice' | 'askPrice' | 'bidSize' | 'askSize' | 'extra', Numbers[]> {
  readonly time: Numbers;
  readonly until: Numbers;
  readonly exchangeTime: Numbers;
  readonly exchangeUntil: Numbers;
  readonly tradeVolume: Numbers;
  readonly isTrade: Numbers;
  readonly row: number;
  /** For each run: where it ends among the rows, how far on its source is, the series' ticks in one of its own, and its origin. */
  readonly runs: readonly Numbers[];
}

const gather = rowwise((stored: Gathering) => {
  const [, shift, factor, origin] = stored.runs[rangeAt(stored.runs, stored.row)];
  const at = stored.row + shift;
  const rescale = (ticks: number): number =>
    Math.min(Math.max((ticks - origin) * factor, -MAX_TICKS), MAX_TICKS);
  return {
    bidPrice: stored.bidPrice[at].map(rescale),
    askPrice: stored.askPrice[at].map(rescale),
    bidSize: stored.bidSize[at],
    askSize: stored.askSize[at],
    time: stored.time[at],
    until: stored.until[at],
    exchangeTime: stored.exchangeTime[at],
    exchangeUntil: stored.exchangeUntil[at],
    tradeVolume: stored.tradeVolume[at],
    isTrade: stored.isTrade[at],
    extra: stored.extra[at],
  };
}, cached('gatherDrafts'));

/** What a writer takes at once. Its runs begin with one more snapshot: the one before it. */
interface Piece {
  readonly parts: SeriesPart[];
  readonly runs: (Run & { readonly series: Series })[];
}

/** Cuts a series' runs into pieces of `rows` snapshots. */
function* piecesOf(series: Series, runs: readonly Run[], rows: number): Generator<Piece> {
  let own = [{ ...runs[0], series, count: 1 }];
  let [offset, filled] = [0, 0];
  for (const run of runs) {
    for (let done = 0; done < run.count; ) {
      const count = Math.min(run.count - done, rows - filled);
      own.push({ ...run, series, from: run.from + done, count });
      filled += count;
      done += count;
      if (filled < rows && offset + filled < series.snapshots) continue;
      yield { parts: [{ series, offset, count: filled }], runs: own };
      own = [{ ...run, series, from: run.from + done - 1, count: 1 }];
      [offset, filled] = [offset + filled, 0];
    }
  }
}

/** Cuts all series into pieces. Short ones share a piece, whose launches take longer than a few thousand rows. */
function* allPieces(
  all: readonly { series: Series; runs: readonly Run[] }[],
  rows: number,
): Generator<Piece> {
  let shared: Piece | undefined;
  let room = 0;
  for (const { series, runs } of all) {
    const needed = BLOCK_ROWS * blocksIn(series.snapshots);
    if (shared && needed > room) {
      yield shared;
      shared = undefined;
    }
    for (const piece of piecesOf(series, runs, rows)) {
      if (needed > rows) yield piece;
      else if (shared) {
        shared.parts.push(...piece.parts);
        for (const run of piece.runs.slice(1)) shared.runs.push(run);
      } else [shared, room] = [piece, rows];
    }
    room -= needed;
  }
  if (shared) yield shared;
}

/** The drafts of one survey. If they outgrow the device, it lets go of them all. */
export class DraftStore extends Resource {
  readonly #series = new Map<number, { runs: Run[]; notes: ChunkNotes }>();
  readonly #segments: RawColumns[] = [];
  readonly #capacity: number;
  readonly #columns: { name: RawName; width: number; values: TypedArray; pinned?: Tensor }[];
  /** The snapshots that wait on the host, and the totals so far. */
  #waiting = 0;
  #rows = 0;
  #runs = 0;
  /** Where those that wait will go. */
  #next = { segment: 0, from: 0 };

  /** `device` is first called when there is something to copy. `extras` counts the survey's extra columns. */
  constructor(
    private readonly device: () => Device,
    private readonly extras: number,
    bufferBytes = BUFFER_BYTES,
  ) {
    super();
    const layout = rawLayout(extras);
    this.#capacity = Math.max(1024, Math.floor((1024 * bufferBytes) / rawBytes(1024, extras)));
    this.#columns = filledNames(extras).map((name) => {
      const [dtype, ...shape] = layout[name];
      const width = sizeOf(shape);
      return { name, width, values: new (arrayClassOf(dtype))(this.#capacity * width) };
    });
  }

  /** Give this to the survey as `onDraft`. */
  readonly add = (draft: DraftChunk): boolean => {
    const { key, tick, origin, count } = draft;
    if (this.#waiting + count > this.#capacity) this.#makeRoom();
    if (this.#runs > FREE_RUNS + this.#rows / MIN_RUN_ROWS) this.dispose();
    if (this.disposed) return false;
    const [segment, from] = [this.#next.segment, this.#next.from + this.#waiting];
    for (const { name, width, values } of this.#columns)
      values.set(draft[name] as never, this.#waiting * width);
    this.#waiting += count;
    this.#rows += count;

    const series = this.#series.get(key) ?? { runs: [], notes: new ChunkNotes() };
    this.#series.set(key, series);
    series.notes.add(draft);
    const last = series.runs.at(-1);
    if (last?.segment === segment && last.from + last.count === from && last.tick === tick) {
      last.count += count;
    } else {
      series.runs.push({ segment, from, count, tick, origin });
      this.#runs++;
    }
    return true;
  };

  /** Copies what waits on the host to the device, or gives up if that would leave the loaded data no room. */
  flush(): void {
    if (this.disposed || this.#waiting === 0) return;
    const [device, rows] = [this.device(), this.#waiting];
    const { segment, from } = this.#next;
    if (segment === this.#segments.length && !this.#addSegment()) {
      this.dispose();
      return;
    }
    const { tensors } = this.#segments[segment];
    for (const { name, width, values, pinned } of this.#columns) {
      const target = tensors[name].rows(from, from + rows);
      if (pinned) copy(pinned.rows(0, rows), target);
      else {
        // A write to a busy device would first copy the values aside.
        device.synchronizeSync();
        target.write(values.subarray(0, rows * width));
      }
    }
    // The host's columns are about to be filled again.
    device.synchronizeSync();
    const hasRoom = from + rows + this.#capacity <= tensors.time.size;
    this.#next = hasRoom ? { segment, from: from + rows } : { segment: segment + 1, from: 0 };
    this.#waiting = 0;
  }

  /** Gives a writer the snapshots of every series that the survey kept, and returns each series' notes. Flush first. */
  async replay(survey: Survey, writer: ChunkWriter, signal?: AbortSignal): Promise<ChunkNotes[]> {
    const kept: { series: Series; runs: Run[]; notes: ChunkNotes }[] = [];
    for (const [key, drafts] of this.#series) {
      const series = survey.seriesOfDrafts(key);
      if (series) kept[series.id] = { series, ...drafts };
    }
    using table = this.device().tensor('i32', [writer.rows + 1, 4]);
    for (const { parts, runs } of allPieces(kept, writer.rows)) {
      await writer.keepUp(signal);
      this.#stage(runs, writer, table);
      writer.compute(parts);
    }
    return kept.map(({ notes }) => notes);
  }

  override dispose(): void {
    this.#series.clear();
    this.#columns.length = 0;
    super.dispose();
  }

  /** Returns false if it would leave the loaded data no room. */
  #addSegment(): boolean {
    const device = this.device();
    const room = device.memory().free - LOADED_OVER_RAW * rawBytes(this.#rows, this.extras);
    const sizes = [this.#capacity * Math.floor((GROWTH * this.#rows) / this.#capacity), this.#waiting];
    const rows = sizes.find((size) => size >= this.#waiting && rawBytes(size, this.extras) <= room);
    if (rows !== undefined) this.#segments.push(this.own(new RawColumns(device, rows, this.extras)));
    return rows !== undefined;
  }

  /** Data that fills the host's columns more than once is collected in pinned memory, which the device copies by itself. */
  #makeRoom(): void {
    this.flush();
    for (const column of this.#columns.filter(({ pinned }) => !pinned)) {
      const [dtype, ...shape] = rawLayout(this.extras)[column.name];
      const pinned = this.own(this.device().pinned(dtype, [this.#capacity, ...shape]));
      Object.assign(column, { pinned, values: pinned.array });
    }
  }

  /** Gathers some runs into a writer's staged rows, with one launch for each segment. */
  #stage(runs: Piece['runs'], { staged }: ChunkWriter, table: Tensor<'i32'>): void {
    for (let [first, start] = [0, 0]; first < runs.length; ) {
      const { segment } = runs[first];
      const entries: number[] = [];
      let end = 0;
      for (; runs[first]?.segment === segment; first++) {
        const { from, count, tick, origin, series } = runs[first];
        entries.push(end + count, from - end, Math.min(Math.round(tick / series.tick), MAX_TICKS), origin);
        end += count;
      }
      const used = table.rows(0, entries.length / 4);
      used.write(entries);
      const stored = mapFields(this.#segments[segment].tensors, (tensor) => whole(tensor));
      gather({ ...stored, row: rowIndex, runs: whole(used) }, rowsOf(staged, start, start + end));
      start += end;
    }
  }
}
