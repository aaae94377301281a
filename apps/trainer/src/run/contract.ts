import type { Config } from '../config/schema.ts';

/** Nanoseconds since the epoch: `from` is included and `to` is not. */
export interface TimeRange {
  readonly from: bigint;
  readonly to: bigint;
}

/** One walk-forward fold. `splitFold` in data/splits.ts makes it from a survey, a config and a fold's number. */
export interface Split {
  readonly train: TimeRange;
  readonly validation: TimeRange;
  readonly test: TimeRange;
}

/** The forecaster learns first, beside a Q-network; then it is frozen and the policy learns alone. */
export type Phase = 'forecaster' | 'policy';

/** A line of metrics.jsonl. It holds nothing that depends on the clock. */
export interface MetricsRow {
  /** Counted on through both phases, and strictly increasing from row to row. */
  readonly step: number;
  readonly phase: Phase;
  /** The forecaster's weighted loss; absent in the policy phase. */
  readonly loss?: number;
  /** Its parts, by name. */
  readonly losses?: Readonly<Record<string, number>>;
  readonly tdLoss: number;
  readonly qGap: number;
  /** The share of the Q-network's hidden units that are dead. */
  readonly deadUnits: number;
  readonly nonFinite: number;
  readonly health: number;
  /** For each horizon, on steps where the forecaster was scored. */
  readonly validationAuc?: readonly (number | null)[];
  /** In price units, on steps where the policy was scored. */
  readonly validationNet?: number;
}

/** Whether a policy's profit on the second half of validation was clear enough to trade on. */
export interface Gate {
  readonly trades: boolean;
  /** In price units, after costs. */
  readonly net: number;
  /** Null with under two blocks. */
  readonly deviation: number | null;
  readonly blocks: number;
}

/** What a model file says of itself, beside its weights and scaling. */
export interface ModelInfo {
  readonly config: Config;
  readonly fold: number;
  readonly seed: number;
  readonly split: Split;
  /** The survey's fingerprint of the data that it was trained on. */
  readonly fingerprint: string;
  readonly weightsSha256: string;
  /** The steps whose weights were kept, numbered as in the metrics. */
  readonly chosenSteps: Readonly<Record<Phase, number>>;
  readonly gate: Gate;
}

/** One fold and seed to train. */
export interface TrialRequest {
  readonly fold: number;
  readonly seed: number;
  /** Written at the end, or with the last good weights before a divergence throws a `RunError`. */
  readonly modelPath: string;
  /**
   * Training goes on from this file if it exists. It is written at the first validation after each
   * `checkpointSeconds`, at the end of each phase, and on abort.
   */
  readonly checkpointPath: string;
  /** On abort, training writes a checkpoint and throws the signal's reason. */
  readonly signal: AbortSignal;
  /** Awaited before any checkpoint that follows these rows. After a resume, rows past the checkpoint come again. */
  onMetrics(rows: readonly MetricsRow[]): Promise<void>;
}

/** How a trial went. */
export interface TrialOutcome {
  /** Steps taken in each phase. */
  readonly steps: Readonly<Record<Phase, number>>;
  /** The mean time of a first-phase step, with validation left out. */
  readonly stepMicroseconds: number;
}

/** One book's rows in a range, in time order, with warm-up left out. Matrices have a column for each horizon. */
export interface BookRows {
  /** The survey's id. */
  readonly book: number;
  readonly times: BigInt64Array;
  /** mid[t + h] - mid[t] in ticks; NaN where t + h leaves the series or the range. */
  readonly moves: Float32Array;
  /** In ticks. */
  readonly spreads: Float32Array;
}

/**
 * One book's backtest, in time order. Each series starts flat, and its last entry closes it: position 0, move 0.
 * A decision that could not fill repeats the position before it.
 */
export interface BookDecisions {
  /** The survey's id. */
  readonly book: number;
  /** In price units. */
  readonly tick: number;
  readonly times: BigInt64Array;
  /** Trading days, as YYYYMMDD. */
  readonly days: Int32Array;
  /** After the fill: -1, 0 or 1. */
  readonly positions: Int8Array;
  /** The mid's change from this fill to the next, in ticks. */
  readonly moves: Float32Array;
  /** At the fill, in ticks. */
  readonly spreads: Float32Array;
}

/** Consecutive snapshots of one series. */
export interface Predictions {
  /** The survey's id. */
  readonly book: number;
  readonly times: BigInt64Array;
  /** The chance of a rise, with a column for each horizon; NaN during warm-up. */
  readonly probabilities: Float32Array;
  /** The chosen policy's latest decision, from this row and earlier ones alone. */
  readonly positions: Int8Array;
}

/** A saved model on a data set's device. Lists have an entry for each of the survey's books, in its order. */
export interface Model {
  readonly info: ModelInfo;
  /** The chance of a rise, laid out as `BookRows.moves`. */
  score(range: TimeRange): Promise<Float32Array[]>;
  /** The same from logistic regression, which is fitted once a fold and saved in each of its models. */
  scoreBaseline(range: TimeRange): Promise<Float32Array[]>;
  /** What the learned policy does, whether or not it passed the gate. */
  backtest(range: TimeRange): Promise<BookDecisions[]>;
  /** Every snapshot of the data set, series by series. */
  predict(): AsyncIterable<Predictions>;
  dispose(): void;
}

/** Features and labels on a device, uploaded once for all folds and trials. run/data-set.ts opens one. */
export interface DataSet {
  rows(range: TimeRange): Promise<BookRows[]>;
  /** Throws a `UsageError` if the split has too few rows to train on. */
  requireTrainable(split: Split): void;
  train(request: TrialRequest): Promise<TrialOutcome>;
  loadModel(path: string): Promise<Model>;
  dispose(): void;
}
