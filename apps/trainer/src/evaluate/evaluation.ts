import { compareFingerprint, type Survey } from '@warpline/order-book';
import type { Snapshots } from '../dataset/snapshots.ts';
import { type Period, periodOf, type TimeRange } from '../dataset/splits.ts';
import type { ModelInfo } from '../model/file.ts';
import { poolScores } from './pool.ts';
import type { EnsembleScore, FoldScore, ModelScore, PooledScore, Verdict } from './results.ts';
import { heldOut, type ScoreSettings, scoreFold } from './score-fold.ts';
import { syntheticNote } from './verdict.ts';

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

/** What `evaluate` writes. The pooled figures are on held-out rows alone, and are missing if there are none. */
export interface Evaluation extends Partial<PooledScore> {
  readonly device: string;
  /** Which synthetic market; null for real data. */
  readonly synthetic: string | null;
  readonly verdict: Verdict;
  /** One for each model and part that has rows. */
  readonly runs: (Part & ModelScore & { readonly model: string })[];
  readonly folds: (Part & { readonly fold: number; readonly ensemble: EnsembleScore })[];
}

/** What to evaluate. */
export interface EvaluationRequest {
  /** One run's models, in the order of their folds. */
  readonly models: readonly ModelFile[];
  /** Whether to score each fold on its own test rows alone, and not on all of the data. */
  readonly ownTestRows: boolean;
  readonly synthetic: string | undefined;
  readonly signal: AbortSignal;
}

const NO_VERDICT: Verdict = {
  signal: false,
  survivesCosts: false,
  headline: 'There is no verdict, because no row is held out.',
  details: ['Give files from before or after the time that the models were trained and validated on.'],
};

/** Cuts data where a fold's training and validation rows began and ended, and around its test rows if they are there. */
function partsAround(trials: readonly ModelInfo[], survey: Survey): [Part['part'], TimeRange][] {
  const [start, end] = [survey.firstTime, survey.lastTime + 1n];
  const clamp = (time: bigint): bigint => (time < start ? start : time > end ? end : time);
  const [{ split, fingerprint }] = trials;
  const [seenFrom, seenTo] = [clamp(split.train.from), clamp(heldOut(split.test, trials).from)];
  const testedTo = compareFingerprint(survey, fingerprint) === 'same' ? split.test.to : seenTo;
  return [
    ['test', { from: seenTo, to: testedTo }],
    ['after training', { from: testedTo, to: end }],
    ['before training', { from: start, to: seenFrom }],
    ['overlaps training', { from: seenFrom, to: seenTo }],
  ];
}

function notesOn({ models, synthetic }: EvaluationRequest): string[] {
  const note =
    'Warpline 0.1 trained these models. They are scored under the corrected rules for snapshots, fills and costs.';
  return [...(models.some(({ info }) => info.format === 1) ? [note] : []), ...syntheticNote(synthetic)];
}

/** Scores one run's models fold by fold, and reaches a verdict on the rows that they have not seen. */
export async function evaluateModels(
  snapshots: Snapshots,
  settings: ScoreSettings,
  request: EvaluationRequest,
): Promise<Omit<Evaluation, 'device'>> {
  const { models, ownTestRows, synthetic, signal } = request;
  const runs: Evaluation['runs'] = [];
  const folds: Evaluation['folds'] = [];
  const judged: FoldScore[] = [];
  const lastFold = models[models.length - 1].info.fold;
  for (const fold of new Set(models.map(({ info }) => info.fold))) {
    const trials = models.filter(({ info }) => info.fold === fold);
    const [paths, infos] = [trials.map(({ path }) => path), trials.map(({ info }) => info)];
    const parts = ownTestRows
      ? [['test', heldOut(infos[0].split.test, infos)] as const]
      : partsAround(infos, snapshots.survey);
    for (const [name, range] of parts.filter(([, { from, to }]) => from < to)) {
      const score = await scoreFold(snapshots, settings, paths, range, signal);
      const { ensemble } = score;
      if (ensemble.rows === 0) continue;
      const overlapsTraining = name === 'overlaps training';
      const part: Part = { part: name, overlapsTraining, ...periodOf(range), rows: ensemble.rows };
      runs.push(...score.models.map((model, trial) => ({ model: paths[trial], ...part, ...model })));
      folds.push({ fold, ...part, ensemble });
      // No row may count twice. Test rows belong to one fold each, and other rows go to the fold that has learned most.
      if (name === 'test' || (fold === lastFold && !overlapsTraining)) judged.push(score);
    }
  }
  const pooled =
    judged.length > 0
      ? poolScores(judged, snapshots.survey.books, settings, notesOn(request))
      : { verdict: NO_VERDICT };
  return { synthetic: synthetic ?? null, ...pooled, runs, folds };
}
