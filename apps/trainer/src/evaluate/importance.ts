// Permutation importance: how much the AUC falls when a feature is given the values that it had at another time.
import { copy } from '@warpline/cuda-core';
import type { Config } from '../config/schema.ts';
import { Outcomes } from '../dataset/outcomes.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { cutSpans, findSpans, rowsIn, thinSpans } from '../dataset/spans.ts';
import type { TimeRange } from '../dataset/splits.ts';
import { Predictor } from '../model/predictor.ts';
import type { Weights } from '../model/weights.ts';
import { aucWithinBooks } from '../stats/auc.ts';
import { mean } from '../stats/describe.ts';
import { Ranking } from '../stats/ranking.ts';
import type { Importance } from './results.ts';

/** Rows are exchanged in runs of this many, so that a feature keeps its course in time. */
export const RUN_ROWS = 128;

/** Measures each feature and each group of a forecaster, on evenly spread rows of a range, unless they make only one run. */
export async function measureImportance(
  snapshots: Snapshots,
  { forecaster, scaling }: Pick<Weights, 'forecaster' | 'scaling'>,
  range: TimeRange,
  settings: Pick<Config, 'forecaster' | 'validation'>,
  signal: AbortSignal,
): Promise<Importance | undefined> {
  const { featureSet, device } = snapshots;
  const spans = thinSpans(
    cutSpans(findSpans(snapshots, range), RUN_ROWS),
    settings.validation.importanceRows,
  );
  if (spans.length < 2) return undefined;
  using outcomes = new Outcomes(snapshots, spans);
  using ranking = new Ranking(outcomes.moves, outcomes.bookEnds);
  using probabilities = outcomes.matrix();
  const onePass = { spans, runRows: RUN_ROWS, maxRuns: spans.length };
  using predictor = new Predictor(
    snapshots,
    forecaster,
    scaling,
    { ...settings.forecaster, mirror: 0 },
    onePass,
  );
  using plan = predictor.plan(spans);
  const [pass] = plan.passes;
  predictor.gather(pass);
  const { features } = predictor;
  using original = device.tensor('f32', features.shape);
  using permuted = device.tensor('f32', features.shape);
  copy(features, original);
  // Each run takes the values of the one half the range away.
  const [count] = features.shape;
  const half = Math.floor(count / 2);
  copy(original.rows(half), permuted.rows(0, count - half));
  copy(original.rows(0, half), permuted.rows(count - half));

  using scoring = device.capture(() => {
    predictor.forward(pass, probabilities);
    ranking.rank(probabilities, outcomes.moves);
  });
  const score = async (): Promise<(number | null)[]> => {
    scoring.launch();
    return aucWithinBooks(await ranking.read());
  };
  const intact = await score();
  const scored = [...intact.keys()].filter((column) => intact[column] !== null);
  if (scored.length === 0) return undefined;
  const [shift, scale] = [await scaling.shift.read(), await scaling.scale.read()];
  const aucLoss = async (from: number, to: number): Promise<number> => {
    if (scale.subarray(from, to).every((factor) => factor === 0)) return 0;
    const changed = features.columns(from, to);
    copy(permuted.columns(from, to), changed);
    const scores = score();
    copy(original.columns(from, to), changed);
    const aucs = await scores;
    return mean(scored.map((column) => Number(intact[column]) - Number(aucs[column])));
  };

  const { names } = featureSet;
  const importance: Importance = { rows: rowsIn(spans), groups: [], features: [] };
  for (const name of new Set(names.map(({ group }) => group))) {
    signal.throwIfAborted();
    const isOwn = ({ group }: { group: string }): boolean => group === name;
    const [from, to] = [names.findIndex(isOwn), names.findLastIndex(isOwn) + 1];
    // A group's measurements are all enqueued before the first is read, so that the device never waits.
    const own = names.slice(from, to);
    const [together, ...alone] = await Promise.all([
      aucLoss(from, to),
      ...own.map((_, at) => aucLoss(from + at, from + at + 1)),
    ]);
    importance.groups.push({ name, aucLoss: together });
    for (const [at, feature] of own.entries()) {
      const deviation = scale[from + at] === 0 ? 0 : 1 / scale[from + at];
      importance.features.push({ ...feature, aucLoss: alone[at], mean: shift[from + at], deviation });
    }
  }
  return importance;
}

/** The mean over folds, with the most important first. Null if no fold has any. */
export function poolImportance(folds: readonly (Importance | undefined)[]): Importance | null {
  const known = folds.filter((fold) => fold !== undefined);
  if (known.length === 0) return null;
  const ranked = <Key extends 'groups' | 'features'>(key: Key): Importance[Key] =>
    known[known.length - 1][key]
      .map((entry, at) => ({ ...entry, aucLoss: mean(known.map((fold) => fold[key][at].aucLoss)) }))
      .sort((a, b) => b.aucLoss - a.aucLoss) as Importance[Key];
  return {
    rows: known.reduce((rows, fold) => rows + fold.rows, 0),
    groups: ranked('groups'),
    features: ranked('features'),
  };
}
