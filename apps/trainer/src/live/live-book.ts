import { formatTime, InputError, type StreamedSnapshot } from '@warpline/order-book';
import { feeParts } from '../config/fee.ts';
import { type Config, warmupRows } from '../config/schema.ts';
import { quotedCost } from '../dataset/fills.ts';
import { volatilityOver } from '../dataset/market.ts';
import { NANOSECONDS_PER_DAY, type Prepared, prepareSnapshot } from '../dataset/prepare.ts';
import { inTicks } from '../dataset/snapshots.ts';
import { levelsOf, type Moment } from '../features/book.ts';
import type { FeatureSet } from '../features/feature-set.ts';
import type { HostFeatures } from './host-features.ts';

/** Later prices may be finer than any so far, so live prices are counted in steps that are finer than them all. */
const STEPS_PER_TICK = 1e6;
const DAY = BigInt(NANOSECONDS_PER_DAY);

/** What a snapshot leaves to the next. */
interface State {
  snapshot: StreamedSnapshot;
  readonly recurrences: Float64Array;
  /** Each trial's: -1, 0 or 1. */
  readonly positions: Int8Array;
}

function inSteps(prices: readonly number[], { referencePrice, openingTick }: StreamedSnapshot): number[] {
  return prices.map((price) => Math.round(((price - referencePrice) / openingTick) * STEPS_PER_TICK));
}

/** Sizes are stored as 32-bit floats on a device, and so are their changes. */
const rounded = (sizes: readonly number[]): number[] => sizes.map((size) => Math.fround(size));

// Each field is named, because V8 is several times slower on objects that were made by spreading others.
function momentOf(
  snapshot: StreamedSnapshot,
  before: StreamedSnapshot,
  prepared: Prepared,
  extraColumns: readonly string[],
): Moment {
  const { bidPrice, askPrice, bidSize, askSize, mid, spread } = levelsOf(
    prepared.bidPrice,
    prepared.askPrice,
    snapshot.bidSize,
    snapshot.askSize,
  );
  const { index, time, elapsed, timeOfDay } = prepared;
  const book = {
    bidPrice,
    askPrice,
    bidSize,
    askSize,
    mid,
    spread,
    bidAdded: rounded(prepared.bidAdded),
    askAdded: rounded(prepared.askAdded),
    bidRemoved: rounded(prepared.bidRemoved),
    askRemoved: rounded(prepared.askRemoved),
    tradeVolume: snapshot.tradeVolume,
    isTrade: snapshot.isTrade,
    index,
    time,
    elapsed,
    timeOfDay,
    tick: snapshot.openingTick,
    extra: Object.fromEntries(extraColumns.map((name, at) => [name, snapshot.extra[at]])),
  };
  return {
    book,
    before: levelsOf(prepared.bidPriceBefore, prepared.askPriceBefore, before.bidSize, before.askSize),
  };
}

/**
 * One book's series, as far as it has come. A snapshot may be replaced by another with its index, so the state after
 * it is kept apart from the state before it.
 */
export class LiveBook {
  /** For each block of features, the rows of the last window. The snapshot with index i is at row i modulo their number. */
  readonly windows: readonly Float32Array[];
  readonly #states: readonly State[];
  /** For each row of the windows, a view of each block. */
  readonly #rows: readonly (readonly Float32Array[])[];
  /** The snapshots of the warm-up, which are computed again if the tick turns out to be another. */
  readonly #opening: StreamedSnapshot[] = [];
  #firstTime = 0n;
  /** The series' reference price in ticks. */
  #origin = 0;
  #latest: State;
  #prepared!: Prepared;
  #volatility = 0;

  constructor(
    private readonly config: Config,
    private readonly featureSet: FeatureSet,
    private readonly features: HostFeatures,
    trials: number,
  ) {
    const { window } = config.forecaster;
    const widths = featureSet.blocks.map(({ columns }) => columns.length);
    this.windows = widths.map((width) => new Float32Array(window * width));
    this.#rows = Array.from({ length: window }, (_, row) =>
      widths.map((width, block) => this.windows[block].subarray(row * width, (row + 1) * width)),
    );
    this.#states = [0, 1].map(
      () =>
        ({ recurrences: new Float64Array(features.stateSize), positions: new Int8Array(trials) }) as State,
    );
    [this.#latest] = this.#states;
  }

  /** The positions after the latest snapshot, which a decision changes in place. */
  get positions(): Int8Array {
    return this.#latest.positions;
  }

  /** Computes a snapshot's features, and throws an `InputError` unless they are finite. */
  add(snapshot: StreamedSnapshot): void {
    const { index, openingTick } = snapshot;
    const opening = this.#opening;
    if (index <= warmupRows(this.config)) {
      opening.length = index;
      if (index > 0 && opening[0].openingTick !== openingTick) {
        for (const [at, earlier] of opening.entries()) {
          opening[at] = { ...earlier, openingTick };
          this.#advance(opening[at]);
        }
      }
      opening.push(snapshot);
    } else opening.length = 0;
    const state = this.#advance(snapshot);
    this.#requireFinite(snapshot);
    this.#latest = state;
  }

  /** The cost of a round trip at the latest snapshot, as the policy sees it. */
  quotedCost(): number {
    const { snapshot } = this.#latest;
    const { quotes, slippage } = this.#prepared;
    const { fixed, rate } = feeParts(this.config.fee);
    // Rounded as they are when they are stored on a device.
    const market = {
      ends: [1],
      units: [[STEPS_PER_TICK, this.#origin, inTicks(fixed, snapshot)]],
      feeRate: rate,
      quotes: [quotes],
      slippage: [slippage.map(Math.fround)],
    };
    return quotedCost(
      market,
      0,
      0,
      volatilityOver(Math.fround(this.#volatility), this.config.policy.interval),
    );
  }

  #advance(snapshot: StreamedSnapshot): State {
    const { index, time, bidSize, askSize } = snapshot;
    const [state, earlier] = [this.#states[index % 2], this.#states[(index + 1) % 2]];
    if (index === 0) {
      this.#firstTime = time;
      this.#origin = inTicks(snapshot.referencePrice, snapshot);
      earlier.snapshot = snapshot;
      earlier.recurrences.fill(0);
      earlier.positions.fill(0);
    }
    const before = earlier.snapshot;
    const origin = this.#origin;
    // A double cannot hold the nanoseconds since 1970.
    const midnight = time - (time % DAY);
    const prepared = prepareSnapshot({
      bidPrice: inSteps(snapshot.bidPrice, snapshot),
      askPrice: inSteps(snapshot.askPrice, snapshot),
      bidSize,
      askSize,
      bidPriceBefore: inSteps(before.bidPrice, snapshot),
      askPriceBefore: inSteps(before.askPrice, snapshot),
      bidSizeBefore: before.bidSize,
      askSizeBefore: before.askSize,
      time: Number(time - midnight),
      timeBefore: Number(before.time - midnight),
      firstTime: Number(this.#firstTime - midnight),
      row: index,
      offset: 0,
      stepsPerTick: STEPS_PER_TICK,
      origin,
      lotSize: this.config.size,
    });
    this.#volatility = this.features.compute(
      momentOf(snapshot, before, prepared, this.featureSet.extraColumns),
      origin,
      { before: earlier.recurrences, after: state.recurrences },
      this.#rows[index % this.#rows.length],
    );
    this.#prepared = prepared;
    state.snapshot = snapshot;
    state.positions.set(earlier.positions);
    return state;
  }

  // Built-in features always are.
  #requireFinite({ index, time }: StreamedSnapshot): void {
    const { blocks, names } = this.featureSet;
    const { first, mirrors } = blocks[blocks.length - 1];
    if (!this.featureSet.isUsers(first)) return;
    const values = this.#rows[index % this.#rows.length][blocks.length - 1];
    const column = values.findIndex((value) => !Number.isFinite(value));
    if (column < 0) return;
    const where = column < mirrors.length ? '' : 'in the mirrored book ';
    throw new InputError(
      `The feature ${names[first + (column % mirrors.length)].name} is ${values[column]} ${where}at ${formatTime(time)}, so the snapshot is left out. ` +
        'Guard its divisions and logarithms against 0, and any blank cells with Number.isNaN.',
    );
  }
}
