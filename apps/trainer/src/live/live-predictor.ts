import { type Device, DisposedError, openDevice } from '@warpline/cuda-core';
import {
  formatTime,
  InputError,
  type Row,
  type SkipReason,
  SnapshotStream,
  type StreamedSnapshot,
} from '@warpline/order-book';
import type { Horizon } from '../config/horizon.ts';
import { type Config, warmupRows } from '../config/schema.ts';
import { UsageError } from '../errors.ts';
import { byFold, type ModelFile } from '../evaluate/evaluation.ts';
import type { FeatureSet } from '../features/feature-set.ts';
import { importFeatures, type UserFeatures } from '../features/user-features.ts';
import { featuresOfModels } from '../model/features.ts';
import { ensembleAt, type Period, periodsOf } from '../predict/ensembles.ts';
import { findJudgedModels } from '../store/models.ts';
import { HostFeatures } from './host-features.ts';
import { LiveBook } from './live-book.ts';
import { LiveEnsemble } from './live-ensemble.ts';

/** Options for {@link LivePredictor.load}. */
export interface LiveOptions {
  /** Your own features, if training had some: the default export of their module, or its path. */
  readonly features?: UserFeatures | string;
}

/** The answer to one snapshot. */
export type Prediction = {
  /** The policy's latest decision for the book, in lots from -1 to 1. With several trials, it is the mean of theirs. */
  readonly position: number;
} & (
  | {
      readonly status: 'ready';
      /** For each of the predictor's `horizons`, the probability that the mid is higher, given that it has moved. */
      readonly probabilities: readonly number[];
    }
  | {
      /** The series is too young for a forecast, or the row is of a kind that training left out too. */
      readonly status: 'warmingUp' | SkipReason;
      readonly probabilities: null;
    }
);

/** A time in microseconds or milliseconds reads as one long before this, the start of 1990. */
const EARLIEST_DATE = 631_152_000_000_000_000n;

/** Forecasts one snapshot at a time on the calling thread, and gives what `warpline predict --device cpu` gives. */
export class LivePredictor implements Disposable {
  /** How far ahead each probability looks: a number of snapshots, or a time such as `100ms`. */
  readonly horizons: readonly Horizon[];
  /** How many snapshots at the start of each series get no forecast. */
  readonly warmupSnapshots: number;
  /** The names that each row's `extra` must have, because your features read them. */
  readonly extraColumns: readonly string[];
  readonly #device: Device;
  readonly #config: Config;
  readonly #ensembles: readonly LiveEnsemble[];
  readonly #periods: readonly Period[];
  readonly #trials: readonly number[];
  readonly #earliestTime: bigint;
  readonly #createBook: () => LiveBook;
  #stream!: SnapshotStream;
  #books: LiveBook[] = [];
  /** Each book's position, by venue and symbol, for the rows that give no snapshot. */
  readonly #positions = new Map<string, number>();

  private constructor(
    device: Device,
    featureSet: FeatureSet,
    models: readonly ModelFile[],
    loaded: LiveEnsemble[],
  ) {
    const [{ info }] = models;
    const ensembles = byFold(models);
    const features = new HostFeatures(featureSet);
    this.horizons = info.config.horizons;
    this.warmupSnapshots = warmupRows(info.config);
    this.extraColumns = featureSet.extraColumns;
    this.#device = device;
    this.#config = info.config;
    this.#ensembles = loaded;
    this.#periods = periodsOf(ensembles);
    this.#trials = ensembles.map(({ length }) => length);
    this.#earliestTime = info.split.train.from < EARLIEST_DATE ? 0n : EARLIEST_DATE;
    this.#createBook = () => new LiveBook(info.config, featureSet, features, Math.max(...this.#trials));
    this.reset();
  }

  /** Loads a model file, or the ensemble of a run's or a sweep's folder. */
  static async load(path: string, options: LiveOptions = {}): Promise<LivePredictor> {
    if (typeof path !== 'string' || path === '')
      throw new UsageError("LivePredictor.load needs the path of a model file, or of a run's folder.");
    const device = openDevice('cpu', { threads: 1 });
    try {
      const models = await findJudgedModels(path);
      const { features = {} } = options;
      const user = typeof features === 'string' ? await importFeatures(features) : features;
      const featureSet = featuresOfModels(
        models.map(({ info }) => info),
        user,
        (warning) => process.emitWarning(warning.replace('Warning: ', '')),
      );
      const loaded: LiveEnsemble[] = [];
      for (const ensemble of byFold(models))
        loaded.push(await LiveEnsemble.load(device, featureSet, ensemble));
      return new LivePredictor(device, featureSet, models, loaded);
    } catch (error) {
      device.dispose();
      if (error instanceof UsageError)
        error.message = error.message.replace('--features', 'the option `features`');
      throw error;
    }
  }

  /**
   * Takes a book's next row. One with the same time as the book's last is merged with it, and the answer replaces that one's.
   * @throws InputError if the row is malformed or out of order, or if one of your features is not finite on it. The
   * row is then left out, and you can go on with the next.
   */
  predict(row: Row): Prediction {
    if (this.#device.disposed) throw new DisposedError('LivePredictor.predict: the predictor was disposed');
    if (typeof row?.time === 'bigint' && row.time >= 0n && row.time < this.#earliestTime) {
      throw new InputError(
        `The row cannot be used: its time reads as ${formatTime(row.time)}. Give nanoseconds since 1970.`,
      );
    }
    const snapshot = this.#stream.add(row);
    const key = `${row.venue ?? ''}\0${row.symbol}`;
    if (typeof snapshot === 'string') {
      if (snapshot === 'halted') this.#positions.delete(key);
      return { status: snapshot, probabilities: null, position: this.#positions.get(key) ?? 0 };
    }
    const prediction = this.#predictSnapshot(snapshot);
    this.#positions.set(key, prediction.position);
    return prediction;
  }

  /** Forgets all books, so that each warms up again. */
  reset(): void {
    const { data } = this.#config;
    this.#books = [];
    this.#positions.clear();
    this.#stream = new SnapshotStream({
      pauseMinutes: data.pauseMinutes,
      minSeriesSnapshots: data.warmup + 1,
      openingSnapshots: this.warmupSnapshots + 1,
      extraColumns: this.extraColumns,
    });
  }

  /** Frees the models' memory. */
  dispose(): void {
    this.#device.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #predictSnapshot(snapshot: StreamedSnapshot): Prediction {
    this.#books[snapshot.book] ??= this.#createBook();
    const book = this.#books[snapshot.book];
    try {
      book.add(snapshot);
    } catch (error) {
      this.#stream.dropLatest();
      throw error;
    }
    const sinceWarmup = snapshot.index - this.warmupSnapshots;
    if (sinceWarmup < 0) return { status: 'warmingUp', probabilities: null, position: 0 };
    const current = ensembleAt(this.#periods, snapshot.time);
    const ensemble = this.#ensembles[current];
    const probabilities = ensemble.forecast(book.windows, snapshot.index);
    if (sinceWarmup % this.#config.policy.interval === 0) ensemble.decide(book.positions, book.quotedCost());
    const position = book.positions.reduce((total, held) => total + held, 0) / this.#trials[current];
    return { status: 'ready', probabilities, position };
  }
}
