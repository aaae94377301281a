import type { Survey } from '@warpline/order-book';
import type { DataSet } from '../cli/data-set.ts';
import type { Config } from '../config/schema.ts';
import type { BookRows } from '../dataset/book-rows.ts';
import type { TimeRange } from '../dataset/splits.ts';
import { calibrate } from '../stats/calibration.ts';
import { sum } from '../stats/describe.ts';
import { type DirectionBlocks, measureDirection } from '../stats/direction.ts';
import { describeHorizon } from '../stats/horizon.ts';
import { type Curve, FLAT, measurePerformance, traceCurve } from '../stats/performance.ts';
import { account } from '../stats/pnl.ts';
import { type AucBlocks, estimateAuc } from '../stats/signal.ts';
import type { BookLabel, EnsembleScore, Figures, FoldScore, HorizonScore, ModelScore } from './results.ts';
import type { SavedModel } from './saved-model.ts';

/** A data set, with what is known of it. */
export interface Subject {
  readonly dataSet: DataSet;
  readonly survey: Survey;
  readonly config: Config;
}

/** The rows that a fold's models are all scored on. */
interface TestRows {
  readonly config: Config;
  readonly range: TimeRange;
  readonly books: readonly BookRows[];
  readonly labels: readonly BookLabel[];
  /** Drops the entries of books that have no rows in the range. */
  present<T>(perBook: readonly T[]): T[];
}

/** A book's names and tick alone. */
export function labelOf({ name, symbol, venue, tick }: BookLabel): BookLabel {
  return { name, symbol, venue, tick };
}

/** Judges a forecast's blocks at each horizon, beside the baseline's. */
export function scoreHorizons(
  blocks: readonly AucBlocks[],
  baseline: readonly AucBlocks[],
  config: Config,
): HorizonScore[] {
  return config.horizons.map((horizon, column) => {
    const { auc: baselineAuc, signal: baselineSignal } = estimateAuc(baseline[column], config.evidence);
    return { horizon, ...estimateAuc(blocks[column], config.evidence), baselineAuc, baselineSignal };
  });
}

async function readTestRows({ dataSet, survey, config }: Subject, range: TimeRange): Promise<TestRows> {
  const all = await dataSet.rows(range);
  const present = <T>(perBook: readonly T[]): T[] => perBook.filter((_, book) => all[book].times.length > 0);
  return { config, range, books: present(all), labels: present(survey.books).map(labelOf), present };
}

async function scoreModel(
  test: TestRows,
  model: SavedModel,
  blocks: DirectionBlocks,
  baseline: DirectionBlocks,
): Promise<[ModelScore, Curve[]]> {
  const { config } = test;
  const { fold, seed, weightsSha256, chosenSteps, gate } = model.info;
  const ledgers = test.present(await model.backtest(test.range)).map((book) => account(book, config.fee));
  const policies = (books: typeof ledgers): Omit<Figures, 'horizons'> => {
    const learnedPolicy = measurePerformance(books, config.evidence);
    return { policy: gate.trades ? learnedPolicy : FLAT, learnedPolicy };
  };
  const horizons = scoreHorizons(blocks.together, baseline.together, config);
  const books = test.labels.map((label, book) => ({
    ...label,
    horizons: scoreHorizons(blocks.books[book], baseline.books[book], config),
    ...policies([ledgers[book]]),
  }));
  const score = { fold, seed, weightsSha256, chosenSteps, gate, horizons, ...policies(ledgers), books };
  return [score, ledgers.map(traceCurve)];
}

function scoreEnsemble(
  { config, books, labels }: TestRows,
  probabilities: readonly Float32Array[],
  { ensemble, baseline }: FoldScore['blocks'],
): EnsembleScore {
  const { horizons, fee } = config;
  return {
    rows: sum(books.map((book) => book.times.length)),
    horizons: scoreHorizons(ensemble.together, baseline.together, config),
    books: books.map((rows, book) => ({
      ...labels[book],
      rows: rows.times.length,
      horizons: scoreHorizons(ensemble.books[book], baseline.books[book], config).map((score, column) => ({
        ...score,
        ...describeHorizon(rows, horizons, column, fee / labels[book].tick),
        calibration: calibrate(
          { probabilities: probabilities[book], moves: rows.moves },
          horizons.length,
          column,
        ),
      })),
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

async function withModel<T>(
  dataSet: DataSet,
  path: string,
  use: (model: SavedModel) => Promise<T>,
): Promise<T> {
  const model = await dataSet.loadModel(path);
  try {
    return await use(model);
  } finally {
    model.dispose();
  }
}

/**
 * Scores one fold's saved models, and their mean, on a range of rows. Models are loaded one at a time, so memory does
 * not grow with the trials.
 */
export async function scoreFold(
  subject: Subject,
  paths: readonly string[],
  range: TimeRange,
  signal: AbortSignal,
): Promise<FoldScore> {
  const test = await readTestRows(subject, range);
  const measure = (forecast: readonly Float32Array[]): DirectionBlocks =>
    measureDirection(test.books, forecast, test.config);
  const baseline = await withModel(subject.dataSet, paths[0], async (model) =>
    measure(test.present(await model.scoreBaseline(range))),
  );
  const mean = test.books.map((book) => new Float32Array(book.moves.length));
  const scored: { blocks: DirectionBlocks; score: ModelScore; curves: Curve[] }[] = [];
  for (const path of paths) {
    signal.throwIfAborted();
    await withModel(subject.dataSet, path, async (model) => {
      const forecast = test.present(await model.score(range));
      includeInMean(mean, forecast, scored.length + 1);
      const blocks = measure(forecast);
      const [score, curves] = await scoreModel(test, model, blocks, baseline);
      scored.push({ blocks, score, curves });
    });
  }
  const blocks = { ensemble: paths.length === 1 ? scored[0].blocks : measure(mean), baseline };
  return {
    models: scored.map((trial) => trial.score),
    ensemble: scoreEnsemble(test, mean, blocks),
    curves: scored.map((trial) => trial.curves),
    blocks,
  };
}
