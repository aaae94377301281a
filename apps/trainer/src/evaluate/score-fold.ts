import type { Config } from '../config/schema.ts';
import { readBookRows } from '../dataset/book-rows.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { findSpans } from '../dataset/spans.ts';
import type { TimeRange } from '../dataset/splits.ts';
import type { ModelInfo } from '../model/file.ts';
import { bookAuc, meanAuc } from '../stats/auc.ts';
import type { BookRows } from '../stats/book-rows.ts';
import { calibrate } from '../stats/calibration.ts';
import { sum } from '../stats/describe.ts';
import { type DirectionBlocks, measureDirection } from '../stats/direction.ts';
import { describeHorizon } from '../stats/horizon.ts';
import { type Curve, FLAT, measurePerformance, traceCurve } from '../stats/performance.ts';
import { account, inCommonUnit, type Ledger } from '../stats/pnl.ts';
import { type AucBlocks, estimateAuc } from '../stats/signal.ts';
import {
  type EnsembleScore,
  type Figures,
  type FoldScore,
  type HorizonScore,
  labelOf,
  type ModelScore,
} from './results.ts';
import { SavedModel } from './saved-model.ts';

/** The settings that scores and verdicts depend on. */
export type ScoreSettings = Pick<Config, 'horizons' | 'evidence' | 'fee' | 'size'>;

/** The rows that a fold's models are all scored on. */
interface TestRows {
  readonly snapshots: Snapshots;
  readonly settings: ScoreSettings;
  readonly range: TimeRange;
  readonly books: readonly BookRows[];
  /** Drops the entries of books that have no rows in the range. */
  present<T>(perBook: readonly T[]): T[];
}

/** Tests a forecast's blocks for signal at each horizon, beside the baseline's. */
export function scoreHorizons(
  blocks: readonly AucBlocks[],
  baseline: readonly AucBlocks[],
  { horizons, evidence }: Pick<Config, 'horizons' | 'evidence'>,
): HorizonScore[] {
  return horizons.map((horizon, column) => {
    const { auc: baselineAuc, signal: baselineSignal } = estimateAuc(baseline[column], evidence);
    return { horizon, ...estimateAuc(blocks[column], evidence), baselineAuc, baselineSignal };
  });
}

/**
 * The part of a range that comes after every model's validation rows. A fold's models share their cuts, unless some
 * were trained by a version that formed other snapshots from the same files.
 */
export function heldOut({ from, to }: TimeRange, models: readonly Pick<ModelInfo, 'split'>[]): TimeRange {
  const cuts = [from, ...models.map(({ split }) => split.validation.to)].sort((a, b) => Number(b - a));
  return { from: cuts[0], to };
}

async function readTestRows(
  snapshots: Snapshots,
  settings: ScoreSettings,
  range: TimeRange,
): Promise<TestRows> {
  const all = await readBookRows(snapshots, findSpans(snapshots, range), settings.fee);
  const present = <T>(perBook: readonly T[]): T[] => perBook.filter((_, book) => all[book].times.length > 0);
  return { snapshots, settings, range, books: present(all), present };
}

async function scoreModel(
  { snapshots, settings, range, present }: TestRows,
  model: SavedModel,
  blocks: DirectionBlocks,
  baseline: DirectionBlocks,
): Promise<{ score: ModelScore; curves: Curve[] }> {
  const { fold, seed, weightsSha256, chosenSteps, flat } = model.info;
  const policies = (books: readonly Ledger[]): Omit<Figures, 'horizons'> => {
    const learnedPolicy = measurePerformance(books, settings.evidence);
    return { policy: flat ? { ...FLAT, unit: learnedPolicy.unit } : learnedPolicy, learnedPolicy };
  };
  const everyLedger = (await model.backtest(range)).map((book) => account(book, settings));
  const ledgers = present(everyLedger);
  const books = present(snapshots.survey.books).map((book, index) => ({
    ...labelOf(book),
    horizons: scoreHorizons(blocks.books[index], baseline.books[index], settings),
    ...policies([ledgers[index]]),
  }));
  const together = {
    horizons: scoreHorizons(blocks.together, baseline.together, settings),
    // The unit follows the whole data's books, so that it is the same in every fold.
    ...policies(present(inCommonUnit(everyLedger))),
  };
  return {
    score: { fold, seed, weightsSha256, chosenSteps, flat, ...together, books },
    curves: ledgers.map(traceCurve),
  };
}

function scoreEnsemble(
  { snapshots, settings, books, present }: TestRows,
  probabilities: readonly Float32Array[],
  { blocks: { ensemble, baseline }, fillAucs }: Pick<FoldScore, 'blocks' | 'fillAucs'>,
): EnsembleScore {
  const { horizons } = settings;
  return {
    rows: sum(books.map((book) => book.times.length)),
    horizons: scoreHorizons(ensemble.together, baseline.together, settings).map((score, column) => ({
      ...score,
      fillAuc: meanAuc(fillAucs.map((book) => book[column])),
    })),
    books: present(snapshots.survey.books).map((book, index) => ({
      ...labelOf(book),
      rows: books[index].times.length,
      feedDelayMs: snapshots.feedDelays.medianOf(book.id),
      horizons: scoreHorizons(ensemble.books[index], baseline.books[index], settings).map(
        (score, column) => ({
          ...score,
          fillAuc: fillAucs[index][column].auc,
          ...describeHorizon(books[index], horizons, column),
          calibration: calibrate(
            { probabilities: probabilities[index], moves: books[index].moves },
            horizons.length,
            column,
          ),
        }),
      ),
    })),
  };
}

/** Turns the mean of `count - 1` forecasts into the mean of `count`. */
function includeInMean(means: readonly Float32Array[], next: readonly Float32Array[], count: number): void {
  for (const [book, mean] of means.entries()) {
    const values = next[book];
    for (let at = 0; at < mean.length; at++) mean[at] += (values[at] - mean[at]) / count;
  }
}

/**
 * Scores one fold's saved models, and their mean, on a range of rows. Models are loaded one at a time, so memory does
 * not grow with the trials.
 */
export async function scoreFold(
  snapshots: Snapshots,
  settings: ScoreSettings,
  paths: readonly string[],
  range: TimeRange,
  signal: AbortSignal,
): Promise<FoldScore> {
  const test = await readTestRows(snapshots, settings, range);
  const measure = (forecast: readonly Float32Array[]): DirectionBlocks =>
    measureDirection(test.books, forecast, settings);
  const mean = test.books.map((book) => new Float32Array(book.moves.length));
  const trials: { blocks: DirectionBlocks; score: ModelScore; curves: Curve[] }[] = [];
  let baseline!: DirectionBlocks;
  for (const path of paths) {
    signal.throwIfAborted();
    using model = await SavedModel.load(snapshots, path);
    baseline ??= measure(test.present(await model.baselineForecasts(range)));
    const forecast = test.present(await model.forecasts(range));
    includeInMean(mean, forecast, trials.length + 1);
    const blocks = measure(forecast);
    trials.push({ blocks, ...(await scoreModel(test, model, blocks, baseline)) });
  }
  const { horizons } = settings;
  const forPooling = {
    blocks: { ensemble: paths.length === 1 ? trials[0].blocks : measure(mean), baseline },
    fillAucs: test.books.map(({ fillMoves }, book) =>
      horizons.map((_, column) =>
        bookAuc({ probabilities: mean[book], moves: fillMoves }, horizons.length, column),
      ),
    ),
  };
  return {
    models: trials.map((trial) => trial.score),
    ensemble: scoreEnsemble(test, mean, forPooling),
    curves: trials.map((trial) => trial.curves),
    ...forPooling,
  };
}
