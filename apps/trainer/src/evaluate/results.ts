import type { Survey } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';
import type { Period, Split } from '../dataset/splits.ts';
import type { ModelInfo } from '../model/file.ts';
import type { CalibrationBin } from '../stats/calibration.ts';
import type { MinMedianMax } from '../stats/describe.ts';
import type { DirectionBlocks } from '../stats/direction.ts';
import type { HorizonStats } from '../stats/horizon.ts';
import type { Curve, Performance } from '../stats/performance.ts';
import type { AucEstimate } from '../stats/signal.ts';
import type { TrialOutcome } from '../train/trial.ts';

/** A forecast's AUC at one horizon, beside logistic regression's on the same rows. */
export interface HorizonScore extends AucEstimate {
  readonly horizon: number;
  readonly baselineAuc: number | null;
  /** Whether logistic regression passes the same test of signal. */
  readonly baselineSignal: boolean;
}

/** Which book. `name` is unique, and is for display. */
export interface BookLabel {
  readonly name: string;
  readonly symbol: string;
  readonly venue: string;
  readonly tick: number;
}

/** A model's figures on one book, or on all together. */
export interface Figures {
  readonly horizons: HorizonScore[];
  /** The learned policy if it passed the gate, and else flat. */
  readonly policy: Performance;
  readonly learnedPolicy: Performance;
}

/** One model's figures on a range of rows. */
export interface ModelScore
  extends Figures,
    Pick<ModelInfo, 'fold' | 'seed' | 'weightsSha256' | 'chosenSteps' | 'gate'> {
  readonly books: (BookLabel & Figures)[];
}

/** The figures of the mean of a fold's forecasts. With one trial, they are that trial's. */
export interface EnsembleScore {
  readonly rows: number;
  readonly horizons: HorizonScore[];
  readonly books: (BookLabel & {
    readonly rows: number;
    readonly horizons: (HorizonScore & HorizonStats & { readonly calibration: CalibrationBin[] })[];
  })[];
}

/** All that scoring a fold's models gives. Lists of books hold those with rows in the range, in one order. */
export interface FoldScore {
  readonly models: ModelScore[];
  readonly ensemble: EnsembleScore;
  /** The learned policies' running results, by model and then by book. */
  readonly curves: Curve[][];
  /** Kept so that folds can be judged together without their rows. */
  readonly blocks: { readonly ensemble: DirectionBlocks; readonly baseline: DirectionBlocks };
}

/** A finished fold's result.json. */
export interface FoldResult extends FoldScore {
  readonly fold: number;
  readonly split: Readonly<Record<keyof Split, Period>>;
  /** In the order of `models`. */
  readonly outcomes: (TrialOutcome & { readonly device: string; readonly metricsSha256: string })[];
}

/** What a run read, and what it left out. */
export interface DataDescription
  extends Pick<Survey, 'fingerprint' | 'rows' | 'snapshots' | 'dropped' | 'files' | 'leftOut' | 'skipped'> {
  /** Which synthetic market; null for real data. */
  readonly synthetic: NonNullable<Config['data']['synthetic']> | null;
  readonly firstTime: string;
  readonly lastTime: string;
  readonly books: (BookLabel & Pick<Survey['books'][number], 'rows' | 'snapshots' | 'dropped'>)[];
}

/** A run's run.json: what every process that writes into its folder must agree on. */
export interface Manifest {
  readonly format: 1;
  /** `cpu` or `cuda`: their weights differ in the last bits. */
  readonly backend: string;
  readonly config: Config;
  readonly data: DataDescription;
}

/** The answer, in plain words. */
export interface Verdict {
  /** Whether any horizon has signal. */
  readonly signal: boolean;
  /** Whether the chosen policies' profit on the test rows is clear, in most trials. */
  readonly survivesCosts: boolean;
  readonly headline: string;
  readonly details: string[];
}

/** A run's summary.json. */
export interface Summary {
  readonly device: string;
  readonly verdict: Verdict;
  /** The ensembles of all finished folds, judged together. */
  readonly horizons: HorizonScore[];
  readonly books: (BookLabel & { readonly horizons: HorizonScore[] })[];
  /** Across all folds and trials. */
  readonly spread: {
    readonly horizons: { readonly horizon: number; readonly auc: MinMedianMax | null }[];
    readonly net: MinMedianMax | null;
  };
  readonly missingFolds: number[];
  readonly runs: (ModelScore & FoldResult['outcomes'][number])[];
  readonly folds: Pick<FoldResult, 'fold' | 'split' | 'ensemble'>[];
  readonly data: DataDescription;
}
