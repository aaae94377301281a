// Permutation importance: how much the AUC falls when a feature is given the values that it had at another time.
import { copy } from '@warpline/cuda-core';
import type { Config } from '../config/schema.ts';
import { readBookRows } from '../dataset/book-rows.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { cutSpans, findSpans, rowsIn, thinSpans } from '../dataset/spans.ts';
import type { TimeRange } from '../dataset/splits.ts';
import { Predictor } from '../model/predictor.ts';
import type { Weights } from '../model/weights.ts';
import { aucWithinBooks } from '../stats/auc.ts';
import { mean } from '../stats/describe.ts';
import { predictBooks } from './books.ts';
import type { Importance } from './results.ts';

/** Rows are exchanged in runs of this many, so that a feature keeps its course in time. */
export const RUN_ROWS = 128;

/** Measures each feature and each group of a forecaster, on evenly spread rows of a range, unless they make only one run. */
export async function measureImportance(
  snapshots: Snapshots,
  { forecaster, scaling }: Pick<Weights, 'forecaster' | 'scaling'>,
  range: TimeRange,
  settings: Pick<Config, 'forecaster' | 'validation' | 'fee'>,
  signal: AbortSignal,
): Promise<Importance | undefined> {
  const { featureSet, horizons, device } = snapshots;
  const spans = thinSpans(
    cutSpans(findSpans(snapshots, range), RUN_ROWS),
    settings.validation.importanceRows,
  );
  if (spans.length < 2) return undefined;
  const books = await readBookRows(snapshots, spans, settings.fee);
  const onePass = { spans, runRows: RUN_ROWS, maxRuns: spans.length };
  using predictor = new Predictor(snapshots, forecaster, scaling, settings.forecaster.window, onePass);
  const runs = predictor.gather(spans);
  const { features } = predictor;
  using original = device.tensor('f32', features.shape);
  using permuted = device.tensor('f32', features.shape);
  copy(features, original);
  // Each run takes the values of the one half the range away.
  const [count] = features.shape;
  const half = Math.floor(count / 2);
  copy(original.rows(half), permuted.rows(0, count - half));
  copy(original.rows(0, half), permuted.rows(count - half));

  const score = async (): Promise<(number | null)[]> => {
    const forecasts = await predictBooks(snapshots, { predict: () => predictor.forecast(runs) }, spans);
    return aucWithinBooks(
      books.map(({ moves }, book) => ({ moves, probabilities: forecasts[book] })),
      horizons.length,
    );
  };
  const intact = await score();
  const scored = [...intact.keys()].filter((column) => intact[column] !== null);
  if (scored.length === 0) return undefined;
  const [shift, scale] = [await scaling.shift.read(), await scaling.scale.read()];
  const aucLoss = async (from: number, to: number): Promise<number> => {
    signal.throwIfAborted();
    if (scale.subarray(from, to).every((factor) => factor === 0)) return 0;
    copy(permuted.columns(from, to), features.columns(from, to));
    const aucs = await score();
    copy(original.columns(from, to), features.columns(from, to));
    return mean(scored.map((column) => Number(intact[column]) - Number(aucs[column])));
  };

  const { names } = featureSet;
  const importance: Importance = { rows: rowsIn(spans), groups: [], features: [] };
  for (const name of new Set(names.map(({ group }) => group))) {
    const isOwn = ({ group }: { group: string }): boolean => group === name;
    importance.groups.push({
      name,
      aucLoss: await aucLoss(names.findIndex(isOwn), names.findLastIndex(isOwn) + 1),
    });
  }
  for (const [at, feature] of names.entries())
    importance.features.push({
      ...feature,
      aucLoss: await aucLoss(at, at + 1),
      mean: shift[at],
      deviation: scale[at] === 0 ? 0 : 1 / scale[at],
    });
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
