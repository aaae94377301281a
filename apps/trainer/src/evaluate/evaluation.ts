import type { Survey } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { type Period, periodOf, type TimeRange } from '../dataset/splits.ts';
import type { ModelInfo } from '../model/file.ts';
import { sum } from '../stats/describe.ts';
import { poolForecasts, poolScores } from './pool.ts';
import type {
  EnsembleHorizon,
  EnsembleScore,
  FoldScore,
  ModelScore,
  PooledScore,
  Verdict,
} from './results.ts';
import { heldOut, type ScoreSettings, scoreFold } from './score-fold.ts';
import { syntheticNote } from './verdict.ts';

/** A model file, with what it says of itself. */
export interface ModelFile {
  readonly path: string;
  readonly info: ModelInfo;
}

/** Where rows lie in time, as a model sees it. */
export const PARTS = ['test', 'after training', 'before training', 'overlaps training'] as const;

/** Which rows a figure was taken on. */
export interface Part extends Period {
  readonly part: (typeof PARTS)[number];
  /** Whether the model was trained or chosen on this span of time. If so, its figures flatter it. */
  readonly overlapsTraining: boolean;
  readonly rows: number;
}

/** What `evaluate` writes. `horizons` and `books` are on the `judged` rows, and are missing if there are none. */
export interface Evaluation extends Partial<PooledScore> {
  readonly device: string;
  /** Which synthetic market; null for real data. */
  readonly synthetic: string | null;
  readonly verdict: Verdict;
  /** The rows that the verdict is on. */
  readonly judged: { readonly parts: Part['part'][]; readonly rows: number };
  /** All folds' test rows together, whether or not the verdict is on them; null if there are none. */
  readonly test: { readonly rows: number; readonly horizons: EnsembleHorizon[] } | null;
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
  tooShort: true,
  headline: 'There is no verdict, because no row is held out.',
  details: ['Give files from before or after the time that the models were trained and validated on.'],
};

/** Cuts data at the times where a fold's training began, and where its test period began and ended. */
function partsAround(trials: readonly ModelInfo[], survey: Survey): [Part['part'], TimeRange][] {
  const [start, end] = [survey.firstTime, survey.lastTime + 1n];
  const clamp = (time: bigint): bigint => (time < start ? start : time > end ? end : time);
  const [{ split }] = trials;
  const [seenFrom, seenTo] = [clamp(split.train.from), clamp(heldOut(split.test, trials).from)];
  const testedTo = clamp(split.test.to);
  return [
    ['test', { from: seenTo, to: testedTo }],
    ['after training', { from: testedTo, to: end }],
    ['before training', { from: start, to: seenFrom }],
    ['overlaps training', { from: seenFrom, to: seenTo }],
  ];
}

/** Groups models that are in the order of their folds. */
export function byFold(models: readonly ModelFile[]): ModelFile[][] {
  const folds = new Set(models.map(({ info }) => info.fold));
  return [...folds].map((fold) => models.filter(({ info }) => info.fold === fold));
}

/** Each range of time that is scored by itself, with the fold's models that it is scored with. */
export function scoredParts(
  survey: Survey,
  { models, ownTestRows }: EvaluationRequest,
): { trials: ModelFile[]; name: Part['part']; range: TimeRange }[] {
  return byFold(models).flatMap((trials) => {
    const infos = trials.map(({ info }) => info);
    const parts = ownTestRows
      ? [['test', heldOut(infos[0].split.test, infos)] as const]
      : partsAround(infos, survey);
    return parts.filter(([, { from, to }]) => from < to).map(([name, range]) => ({ trials, name, range }));
  });
}

const COSTS = ['fee', 'size', 'latency', 'fill'] as const;
type Costs = Pick<Config, (typeof COSTS)[number]>;

const NEW_ROWS_ONLY =
  "The verdict is on the rows outside the run's own period. The tables show its test period too.";
const OTHER_COSTS =
  'The policy learned under other costs, and may trade badly under these. Train with them before you conclude that the signal does not pay.';
const FORMAT_1 =
  'Warpline 0.1 trained these models. They are scored under the corrected rules for snapshots, fills and costs.';

function notesOn({ models, synthetic }: EvaluationRequest, costs: Costs): string[] {
  return [
    ...(COSTS.some((key) => costs[key] !== models[0].info.config[key]) ? [OTHER_COSTS] : []),
    ...(models.some(({ info }) => info.format === 1) ? [FORMAT_1] : []),
    ...syntheticNote(synthetic),
  ];
}

function rowsOf(scores: readonly FoldScore[]): number {
  return sum(scores.map(({ ensemble }) => ensemble.rows));
}

/** Scores one run's models fold by fold, and reaches a verdict on the rows that they have not seen. */
export async function evaluateModels(
  snapshots: Snapshots,
  settings: ScoreSettings & Costs,
  request: EvaluationRequest,
): Promise<Omit<Evaluation, 'device'>> {
  const { models, synthetic, signal } = request;
  const runs: Evaluation['runs'] = [];
  const folds: Evaluation['folds'] = [];
  const [tested, fresh]: FoldScore[][] = [[], []];
  const freshParts: Part['part'][] = [];
  const lastFold = models[models.length - 1].info.fold;
  for (const { trials, name, range } of scoredParts(snapshots.survey, request)) {
    const [paths, { fold }] = [trials.map(({ path }) => path), trials[0].info];
    const score = await scoreFold(snapshots, settings, paths, range, signal);
    const { ensemble } = score;
    if (ensemble.rows === 0) continue;
    const overlapsTraining = name === 'overlaps training';
    const part: Part = { part: name, overlapsTraining, ...periodOf(range), rows: ensemble.rows };
    runs.push(...score.models.map((model, trial) => ({ model: paths[trial], ...part, ...model })));
    folds.push({ fold, ...part, ensemble });
    // No row may count twice. Test rows belong to one fold each, and other rows go to the fold that has learned most.
    if (name === 'test') tested.push(score);
    else if (fold === lastFold && !overlapsTraining) {
      fresh.push(score);
      freshParts.push(name);
    }
  }
  // New rows are there to confirm a result, so the rows that gave that result must not carry it again.
  const judged = fresh.length > 0 ? fresh : tested;
  const notes = [
    ...(fresh.length > 0 && tested.length > 0 ? [NEW_ROWS_ONLY] : []),
    ...notesOn(request, settings),
  ];
  const pooled =
    judged.length > 0 ? poolScores(judged, snapshots.survey.books, settings, notes) : { verdict: NO_VERDICT };
  const test = tested.length > 0 ? { rows: rowsOf(tested), horizons: poolForecasts(tested, settings) } : null;
  const parts: Part['part'][] = judged === tested && test !== null ? ['test'] : freshParts;
  return {
    synthetic: synthetic ?? null,
    judged: { parts, rows: rowsOf(judged) },
    ...pooled,
    test,
    runs,
    folds,
  };
}
