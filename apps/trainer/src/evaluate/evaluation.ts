import type { Survey } from '@warpline/order-book';
import { type Period, periodOf, type TimeRange } from '../dataset/splits.ts';
import type { ModelInfo } from '../model/file.ts';
import { poolFolds } from '../store/summary.ts';
import type { EnsembleScore, FoldScore, HorizonScore, ModelScore } from './results.ts';
import { type Subject, scoreFold } from './score-fold.ts';

/** A model file, with what it says of itself. */
export interface ModelFile {
  readonly path: string;
  readonly info: ModelInfo;
}

/** Which rows a figure was taken on. */
export interface Part extends Period {
  readonly part: 'test' | 'after training' | 'before training' | 'overlaps training';
  /** Whether the model was trained or chosen on this span of time. If so, its figures flatter it. */
  readonly overlapsTraining: boolean;
  readonly rows: number;
}

/** What `evaluate` writes. */
export interface Evaluation {
  readonly device: string;
  /** Which synthetic market; null for real data. */
  readonly synthetic: string | null;
  /** All folds judged together, as in summary.json. Only on the models' own test rows, which no two folds share. */
  readonly horizons?: HorizonScore[];
  /** One for each model and part that has rows. */
  readonly runs: (Part & ModelScore & { readonly model: string })[];
  readonly folds: (Part & { readonly fold: number; readonly ensemble: EnsembleScore })[];
}

/** Cuts data where a model's training and validation rows began and ended, and around its test rows if they are there. */
function partsAround({ split, fingerprint }: ModelInfo, survey: Survey): [Part['part'], TimeRange][] {
  const [start, end] = [survey.firstTime, survey.lastTime + 1n];
  const clamp = (time: bigint): bigint => (time < start ? start : time > end ? end : time);
  const [seenFrom, seenTo] = [clamp(split.train.from), clamp(split.validation.to)];
  const testedTo = fingerprint === survey.fingerprint ? split.test.to : seenTo;
  return [
    ['test', { from: seenTo, to: testedTo }],
    ['after training', { from: testedTo, to: end }],
    ['before training', { from: start, to: seenFrom }],
    ['overlaps training', { from: seenFrom, to: seenTo }],
  ];
}

/** Scores one run's models, fold by fold: on their own test rows, or on all of other data. */
export async function evaluateModels(
  subject: Subject,
  models: readonly ModelFile[],
  ownTestRows: boolean,
  signal: AbortSignal,
): Promise<Omit<Evaluation, 'device'>> {
  const runs: Evaluation['runs'] = [];
  const folds: Evaluation['folds'] = [];
  const tested: FoldScore[] = [];
  for (const fold of new Set(models.map(({ info }) => info.fold))) {
    const trials = models.filter(({ info }) => info.fold === fold);
    const paths = trials.map(({ path }) => path);
    const { info } = trials[0];
    const parts = ownTestRows ? [['test', info.split.test] as const] : partsAround(info, subject.survey);
    for (const [name, range] of parts.filter(([, { from, to }]) => from < to)) {
      const score = await scoreFold(subject, paths, range, signal);
      const { ensemble } = score;
      if (ensemble.rows === 0) continue;
      const overlapsTraining = name === 'overlaps training';
      const part: Part = { part: name, overlapsTraining, ...periodOf(range), rows: ensemble.rows };
      runs.push(...score.models.map((model, trial) => ({ model: paths[trial], ...part, ...model })));
      folds.push({ fold, ...part, ensemble });
      if (name === 'test') tested.push(score);
    }
  }
  const horizons = tested.length > 0 ? poolFolds(tested, subject.config) : undefined;
  return { synthetic: subject.config.data.synthetic ?? null, horizons, runs, folds };
}
