import { checkOptions, describeValue } from './arguments.ts';
import { InputError } from './errors.ts';
import { Xorshift128 } from './random.ts';
import { LEVELS, RowBatch, type RowSource, SLOTS } from './rows.ts';
import { Instant } from './time.ts';

/** Which synthetic market to make. */
export interface SyntheticOptions {
  /** In `planted` (the default) the sizes predict the next move. In `random-walk` nothing does. */
  kind?: 'planted' | 'random-walk';
  /** A whole number, 1 by default. */
  seed?: number;
  /** 300,000 by default. Every row has a time of its own, and so is a snapshot. */
  rows?: number;
}

const START = 1_704_153_600_000_000_000n; // 2024-01-02T00:00Z
const FIRST_BID_IN_CENTS = 100_000;
const SIZE_NOISE_BITS = 14;

/** The next value of an AR(1) process of variance 1. */
function nextAr1(value: number, coefficient: number, random: Xorshift128): number {
  return coefficient * value + Math.sqrt(1 - coefficient * coefficient) * random.normal();
}

class Market {
  private readonly time = Instant.of(START);
  private readonly sizeNoise: Float64Array;
  private bid = FIRST_BID_IN_CENTS;
  /** Skews the sizes toward one side, and the next move with them. */
  private imbalance: number;
  /** Speeds up both the rows and the moves. */
  private activity: number;

  constructor(
    private readonly random: Xorshift128,
    private readonly signalStrength: number,
  ) {
    // Twenty normal draws per row would be most of the cost, so sizes are drawn from a precomputed table.
    this.sizeNoise = Float64Array.from({ length: 1 << SIZE_NOISE_BITS }, () =>
      Math.exp(0.6 * random.normal()),
    );
    this.imbalance = random.normal();
    this.activity = random.normal();
  }

  step(): void {
    const { random } = this;
    const upward = 0.5 + this.signalStrength * Math.tanh(this.imbalance);
    this.imbalance = nextAr1(this.imbalance, 0.98, random);
    this.activity = nextAr1(this.activity, 0.998, random);
    const slowness = Math.exp(-this.activity);
    if (random.uniform() < 0.6 / (1 + slowness * slowness)) this.bid += random.uniform() < upward ? 1 : -1;
    this.time.advance(Math.ceil(-1e8 * slowness * Math.log(random.uniform())));
  }

  write(batch: RowBatch, row: number): void {
    const { price, size } = batch;
    const skew = Math.exp(0.3 * this.imbalance);
    this.time.store(batch.timeHalves, row);
    for (let level = 0; level < LEVELS; level++) {
      const slot = row * SLOTS + level;
      price[slot] = (this.bid - level) / 100;
      price[slot + LEVELS] = (this.bid + 1 + level) / 100;
      size[slot] = this.drawSize(100 * skew);
      size[slot + LEVELS] = this.drawSize(100 / skew);
    }
  }

  private drawSize(median: number): number {
    return Math.ceil(median * this.sizeNoise[this.random.bits() >>> (32 - SIZE_NOISE_BITS)]);
  }
}

/** A simulated market with known properties: one book, `SYNTH`, with ten levels per side and a tick of 0.01. */
export function syntheticMarket(options: SyntheticOptions = {}): RowSource {
  checkOptions(options);
  const { kind = 'planted', seed = 1, rows = 300_000 } = options;
  if (kind !== 'planted' && kind !== 'random-walk') {
    throw new InputError(`There is no synthetic market ${describeValue(kind)}. Use planted or random-walk.`);
  }
  if (!Number.isSafeInteger(seed))
    throw new InputError(`The seed must be a whole number, not ${describeValue(seed)}.`);
  if (!Number.isSafeInteger(rows) || rows < 1) {
    throw new InputError(`The number of rows must be a whole number above 0, not ${describeValue(rows)}.`);
  }

  function* batches(): Generator<RowBatch> {
    const market = new Market(new Xorshift128(seed), kind === 'planted' ? 0.3 : 0);
    const batch = new RowBatch([{ symbol: 'SYNTH', venue: '' }]);
    for (let done = 0; done < rows; done += batch.count) {
      batch.count = Math.min(batch.capacity, rows - done);
      batch.progress = (done + batch.count) / rows;
      for (let row = 0; row < batch.count; row++) {
        market.step();
        market.write(batch, row);
      }
      yield batch;
    }
  }
  return {
    name: `synthetic ${kind} market, seed ${seed}`,
    format: 'synthetic',
    hasEveryEvent: true,
    batches,
  };
}
