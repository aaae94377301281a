import { createHash } from 'node:crypto';
import {
  ArgumentError,
  expectChoice,
  expectInteger,
  expectOptions,
  Random,
  refuse,
  type Seed,
  type Setting,
  type Stateful,
  type Tensor,
} from '@warpline/cuda-core';
import { type NativeAliasSampler, runSample } from './addon.ts';
import { buildBuckets, type WindowRange, WORDS_PER_BUCKET, windowRangesOf } from './alias-table.ts';
import type { Batch } from './batch.ts';
import type { DataSet } from './data-set.ts';
import type { Fields, Tables } from './fields.ts';
import { type Range, toSeriesRanges } from './ranges.ts';
import { WINDOW_OPTIONS, type WindowOptions, WindowReader } from './window-reader.ts';

const SAMPLER_OPTIONS = [...WINDOW_OPTIONS, 'lookahead', 'weighting', 'ranges', 'maxRanges', 'seed'] as const;

/** Options of `WindowSampler`. */
export interface SamplerOptions<F extends Fields = Fields> extends WindowOptions<F> {
  /** Rows after the next window that must lie in the same range, such as a label's horizon. The default is 0. */
  readonly lookahead?: number;
  /** Whether every window is equally likely (the default), or every series that has a window. */
  readonly weighting?: 'windows' | 'series';
  /** The rows that windows may use. The default is all rows. */
  readonly ranges?: readonly Range[];
  /**
   * The most ranges that `setRanges` can take. The default is the largest of 64, four per series, and the
   * number that `ranges` needs.
   */
  readonly maxRanges?: number;
  /** By default each sampler gets a random stream of its own. */
  readonly seed?: Seed;
}

/** The windows that can be drawn within the allowed ranges. */
export interface Coverage {
  /** The number of different windows. */
  readonly windows: number;
  /** How many of them lie in each series. */
  readonly windowsPerSeries: readonly number[];
  /** The series that have allowed rows, but too few in one range, and so are never drawn. */
  readonly tooShort: readonly number[];
  /** `length + nextOffset + lookahead`. */
  readonly rowsNeeded: number;
}

/** Draws windows at random, with replacement. One seed gives the same windows on every back end. */
export class WindowSampler<F extends Fields = Fields, T extends Tables = Tables>
  extends WindowReader<F, T>
  implements Stateful
{
  /** The rows that must follow a next window. */
  readonly lookahead: number;
  /** Whether windows or series are equally likely. */
  readonly weighting: 'windows' | 'series';
  /** The most ranges that `setRanges` has room for. */
  readonly maxRanges: number;
  readonly #rowsNeeded: number;
  readonly #distribution: NativeAliasSampler;

  /** Draws from `data`, which it does not own. Throws if no window fits. */
  constructor(data: DataSet<F, T>, options: SamplerOptions<NoInfer<F>>) {
    super(data, expectOptions('WindowSampler: options', options, SAMPLER_OPTIONS));
    const { lookahead = 0, weighting = 'windows', ranges = [{}], seed } = options;
    this.lookahead = expectInteger('WindowSampler: lookahead', lookahead, { min: 0 });
    this.weighting = expectChoice('WindowSampler: weighting', weighting, ['windows', 'series']);
    this.#rowsNeeded = this.length + this.nextOffset + this.lookahead;
    const windowRanges = this.#windowRangesIn('WindowSampler', ranges);
    const { maxRanges = Math.max(64, 4 * data.lengths.length, windowRanges.length) } = options;
    this.maxRanges = expectInteger('WindowSampler: maxRanges', maxRanges, {
      min: windowRanges.length,
      max: 2 ** 26,
    });
    try {
      this.#distribution = {
        counter: this.own(new Random(data.device, seed, 'windows')).counter,
        buckets: this.own(data.device.tensor('i64', [this.maxRanges, WORDS_PER_BUCKET])),
        bucketCount: this.own(data.device.tensor('i64', [1])),
      };
      this.#uploadRanges(windowRanges);
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  /** Draws a batch, in one launch. */
  sample(batch: Batch<F, T>): void {
    const { anchors, ...rest } = this.encodeBatch('sample', batch);
    if (this.anchorDType === 'i64' && batch.anchors?.dtype === 'i32') {
      refuse('sample: anchors', 'i64, since a series has over 2^31 rows', batch.anchors);
    }
    const drawn = {
      distribution: this.#distribution,
      drawnSeries: batch.series,
      drawnAnchors: batch.anchors,
    };
    runSample({ ...rest, anchors: { ...anchors, ...drawn } });
  }

  /** Replaces the allowed ranges, in stream order: graphs see the change. A window never spans two ranges. */
  setRanges(ranges: readonly Range[]): Coverage {
    this.expectLive('setRanges');
    const windowRanges = this.#windowRangesIn('setRanges', ranges);
    if (windowRanges.length > this.maxRanges) {
      throw new ArgumentError(
        `setRanges: there are ${windowRanges.length} ranges, but maxRanges is ${this.maxRanges}`,
      );
    }
    return this.#uploadRanges(windowRanges);
  }

  /** Reads the coverage of the current ranges from the device, so it is also right after loading a state. */
  async coverage(): Promise<Coverage> {
    this.expectLive('coverage');
    const { buckets, bucketCount } = this.#distribution;
    const [words, [count]] = await Promise.all([buckets.read(), bucketCount.read()]);
    return this.#coverageOf(windowRangesOf(words, Number(count)));
  }

  /** The random counter and the allowed ranges. The data is not part of it. */
  state(): Record<string, Tensor> {
    return { ...this.#distribution };
  }

  settings(): Record<string, Setting> {
    const { length, nextOffset, lookahead, weighting, maxRanges } = this;
    const seriesLengths = createHash('sha256').update(this.data.lengths.join()).digest('hex');
    return { length, nextOffset, lookahead, weighting, maxRanges, rows: this.data.rows, seriesLengths };
  }

  #windowRangesIn(call: string, ranges: readonly Range[]): WindowRange[] {
    const seriesRanges = toSeriesRanges(`${call}: ranges`, this.data as DataSet, ranges);
    const longest = seriesRanges.reduce((most, { from, to }) => Math.max(most, to - from), 0);
    if (longest < this.#rowsNeeded) {
      throw new ArgumentError(
        `${call}: a window needs ${this.#rowsNeeded} rows (length ${this.length}, nextOffset ` +
          `${this.nextOffset}, lookahead ${this.lookahead}), but the longest series or range has ${longest}`,
      );
    }
    return seriesRanges.map(({ series, from, to }) => ({
      series,
      firstRow: from,
      count: Math.max(0, to - from - this.#rowsNeeded + 1),
    }));
  }

  #coverageOf(windowRanges: readonly WindowRange[]): Coverage {
    const windowsPerSeries = this.data.lengths.map(() => 0);
    for (const { series, count } of windowRanges) windowsPerSeries[series] += count;
    const allowed = new Set(windowRanges.map(({ series }) => series));
    return {
      windows: windowsPerSeries.reduce((sum, count) => sum + count, 0),
      windowsPerSeries,
      tooShort: [...allowed].filter((series) => windowsPerSeries[series] === 0),
      rowsNeeded: this.#rowsNeeded,
    };
  }

  #uploadRanges(windowRanges: readonly WindowRange[]): Coverage {
    const coverage = this.#coverageOf(windowRanges);
    const weights = windowRanges.map(({ series, count }) =>
      this.weighting === 'series' && count > 0 ? count / coverage.windowsPerSeries[series] : count,
    );
    this.#distribution.buckets.write(buildBuckets(windowRanges, weights, this.maxRanges));
    this.#distribution.bucketCount.write([windowRanges.length]);
    return coverage;
  }
}
