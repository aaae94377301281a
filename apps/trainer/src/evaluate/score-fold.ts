import type { Config } from '../config/schema.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import type { TimeRange } from '../dataset/splits.ts';
import type { ModelInfo } from '../model/file.ts';
import { includeInMean } from '../model/predictor.ts';
import { meanAuc } from '../stats/auc.ts';
import type { CalibrationBin } from '../stats/calibration.ts';
import type { Curve } from '../stats/curve.ts';
import { sum } from '../stats/describe.ts';
import type { DirectionBlocks } from '../stats/direction.ts';
import { FLAT, type Performance } from '../stats/performance.ts';
import { type AucBlocks, estimateAuc } from '../stats/signal.ts';
import { FoldPasses, forecastBaseline } from './fold-passes.ts';
import type { PolicyScore } from './policy-scorer.ts';
import {
  type EnsembleScore,
  type Figures,
  type FoldScore,
  type HorizonScore,
  labelOf,
  type ModelScore,
} from './results.ts';
import { SavedModel } from './saved-model.ts';
import { TestRows } from './test-rows.ts';

/** The settings that scores and verdicts depend on. */
export type ScoreSettings = Pick<Config, 'horizons' | 'evidence' | 'fee' | 'size'>;

/** What a fold's scores are taken on. */
interface Scoring {
  readonly snapshots: Snapshots;
  readonly settings: ScoreSettings;
  readonly test: TestRows;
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

function scoreModel(
  { snapshots, settings, test }: Scoring,
  { fold, seed, weightsSha256, chosenSteps, flat }: ModelInfo,
  policy: PolicyScore,
  blocks: DirectionBlocks,
  baseline: DirectionBlocks,
): { score: ModelScore; curves: Curve[] } {
  const policies = (learnedPolicy: Performance): Omit<Figures, 'horizons'> => ({
    policy: flat ? { ...FLAT, unit: learnedPolicy.unit } : learnedPolicy,
    learnedPolicy,
  });
  const books = test.present(snapshots.survey.books).map((book, index) => ({
    ...labelOf(book),
    horizons: scoreHorizons(blocks.books[index], baseline.books[index], settings),
    ...policies(policy.books[index]),
  }));
  const together = {
    horizons: scoreHorizons(blocks.together, baseline.together, settings),
    ...policies(policy.together),
  };
  return {
    score: { fold, seed, weightsSha256, chosenSteps, flat, ...together, books },
    curves: policy.curves,
  };
}

function scoreEnsemble(
  { snapshots, settings, test }: Scoring,
  calibration: readonly CalibrationBin[][][],
  { blocks: { ensemble, baseline }, fillAucs }: Pick<FoldScore, 'blocks' | 'fillAucs'>,
): EnsembleScore {
  const { books } = test;
  return {
    rows: sum(books.map((book) => book.rows)),
    horizons: scoreHorizons(ensemble.together, baseline.together, settings).map((score, column) => ({
      ...score,
      fillAuc: meanAuc(fillAucs.map((book) => book[column])),
    })),
    books: test.present(snapshots.survey.books).map((book, index) => ({
      ...labelOf(book),
      rows: books[index].rows,
      feedDelayMs: snapshots.feedDelays[book.id],
      horizons: scoreHorizons(ensemble.books[index], baseline.books[index], settings).map(
        (score, column) => ({
          ...score,
          fillAuc: fillAucs[index][column].auc,
          ...books[index].horizons[column],
          calibration: calibration[column][index],
        }),
      ),
    })),
  };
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
  using test = await TestRows.open(snapshots, settings, range);
  const scoring = { snapshots, settings, test };
  using mean = test.outcomes.matrix();
  using passes = new FoldPasses(snapshots, test.outcomes.spans, settings);
  const trials: { blocks: DirectionBlocks; score: ModelScore; curves: Curve[] }[] = [];
  let baseline!: DirectionBlocks;
  for (const path of paths) {
    signal.throwIfAborted();
    using model = await SavedModel.load(snapshots, path);
    if (trials.length === 0) {
      using forecast = forecastBaseline(snapshots, test.outcomes.spans, model);
      baseline = await test.measure(forecast.probabilities);
    }
    const { forecast, runner, scorer } = await passes.use(model);
    forecast.enqueue();
    includeInMean(mean, forecast.probabilities, trials.length + 1);
    const [blocks, policy] = await Promise.all([test.measure(forecast.probabilities), scorer.score(runner)]);
    trials.push({ blocks, ...scoreModel(scoring, model.info, policy, blocks, baseline) });
  }
  const [ensemble, fillAucs, calibration] = await Promise.all([
    paths.length === 1 ? trials[0].blocks : test.measure(mean),
    test.fillAucs(mean),
    test.calibrate(mean),
  ]);
  const forPooling = { blocks: { ensemble, baseline }, fillAucs };
  return {
    models: trials.map((trial) => trial.score),
    ensemble: scoreEnsemble(scoring, calibration, forPooling),
    curves: trials.map((trial) => trial.curves),
    ...forPooling,
  };
}
