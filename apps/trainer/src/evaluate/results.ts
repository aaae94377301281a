import type { Horizon } from '../config/horizon.ts';
import type { FeatureName } from '../features/selection.ts';
import type { ModelInfo } from '../model/file.ts';
import type { WeightedAuc } from '../stats/auc.ts';
import type { CalibrationBin } from '../stats/calibration.ts';
import type { Curve } from '../stats/curve.ts';
import type { DirectionBlocks } from '../stats/direction.ts';
import type { HorizonStats } from '../stats/horizon.ts';
import type { Performance } from '../stats/performance.ts';
import type { AucEstimate } from '../stats/signal.ts';

/** A forecast's AUC at one horizon, beside logistic regression's on the same rows. */
export interface HorizonScore extends AucEstimate {
  readonly horizon: Horizon;
  readonly baselineAuc: number | null;
  /** Whether logistic regression passes the same test of signal. */
  readonly baselineSignal: boolean;
}

/** An ensemble's score at one horizon. */
export interface EnsembleHorizon extends HorizonScore {
  /** The AUC on the moves that an order could catch: from its fill to the fill of an order one horizon later. */
  readonly fillAuc: number | null;
}

/** Which book. `name` is unique, and is for display. */
export interface BookLabel {
  readonly name: string;
  readonly symbol: string;
  readonly venue: string;
  readonly tick: number;
}

/** A book's names and tick alone. */
export function labelOf({ name, symbol, venue, tick }: BookLabel): BookLabel {
  return { name, symbol, venue, tick };
}

/** A model's figures on one book, or on all together. */
export interface Figures {
  readonly horizons: HorizonScore[];
  /** What the positions of `predict` earn. It differs from `learnedPolicy` only in a model that is saved as flat. */
  readonly policy: Performance;
  /** What the learned policy earns. The cost verdict judges this. */
  readonly learnedPolicy: Performance;
}

/** One model's figures on a range of rows. */
export interface ModelScore
  extends Figures,
    Pick<ModelInfo, 'fold' | 'seed' | 'weightsSha256' | 'chosenSteps' | 'flat'> {
  readonly books: (BookLabel & Figures)[];
}

/** An ensemble's figures on one book. */
export interface EnsembleBook extends BookLabel {
  readonly rows: number;
  /** The median time from the exchange to the recorder; null if the files have no exchange times. */
  readonly feedDelayMs: number | null;
  readonly horizons: (EnsembleHorizon & HorizonStats & { readonly calibration: CalibrationBin[] })[];
}

/** The figures of the mean of a fold's forecasts. With one trial, they are that trial's. */
export interface EnsembleScore {
  readonly rows: number;
  readonly horizons: EnsembleHorizon[];
  readonly books: EnsembleBook[];
}

/** All that scoring a fold's models gives. Lists of books hold those with rows in the range, in one order. */
export interface FoldScore {
  readonly models: ModelScore[];
  readonly ensemble: EnsembleScore;
  /** The learned policies' running results, by model and then by book. */
  readonly curves: Curve[][];
  /** These two are kept so that folds can be pooled without their rows. */
  readonly blocks: { readonly ensemble: DirectionBlocks; readonly baseline: DirectionBlocks };
  /** By book, then by horizon. */
  readonly fillAucs: WeightedAuc[][];
}

/** How much the AUC on validation rows falls, on average over the horizons, when features are permuted. */
export interface Importance {
  readonly rows: number;
  readonly groups: { readonly name: string; readonly aucLoss: number }[];
  /** Each with its mean and its standard deviation in the training rows, which is 0 if it never varies there. */
  readonly features: (FeatureName & {
    readonly aucLoss: number;
    readonly mean: number;
    readonly deviation: number;
  })[];
}

/** The answers to the two questions, for one book or for all together. */
export interface Answers {
  /** Whether any horizon has signal. */
  readonly signal: boolean;
  /** Whether there is a signal, and the learned policy's profit on the test rows is significant in most trials. */
  readonly survivesCosts: boolean;
  /** Whether `survivesCosts` is false for want of blocks, to judge either the signal or the profit. */
  readonly tooShort: boolean;
}

/** One book over all folds. */
export interface PooledBook extends BookLabel {
  readonly feedDelayMs: number | null;
  readonly horizons: EnsembleHorizon[];
  /** The results are the median trial's, in price units and in basis points. */
  readonly verdict: Answers & {
    readonly net: number;
    readonly netBp: number;
    readonly trades: number;
  };
}

/** The answers, with the reasons in plain words. */
export interface Verdict extends Answers {
  readonly headline: string;
  readonly details: string[];
}

/** Several folds' scores, judged together. */
export interface PooledScore {
  readonly verdict: Verdict;
  readonly horizons: EnsembleHorizon[];
  readonly books: PooledBook[];
}
