// Which of a run's models forecast which rows.
import type { ModelFile } from '../evaluate/evaluation.ts';
import { heldOut } from '../evaluate/score-fold.ts';

/** One fold's models, by seed. */
export type Ensemble = readonly ModelFile[];

/** An ensemble forecasts the rows from a time on, until the next period starts. */
export interface Period {
  readonly from: bigint;
  /** Its index among the ensembles. */
  readonly ensemble: number;
}

/**
 * Each fold takes over where its test rows start, so the last keeps all later rows. As in `evaluate`, it also has the
 * rows from before training. The rows that every fold has seen go to the first.
 */
export function periodsOf(ensembles: readonly Ensemble[]): Period[] {
  const starts = ensembles.map((models, ensemble) => {
    const infos = models.map(({ info }) => info);
    const { train, test } = infos[0].split;
    return { from: ensemble === 0 ? train.from : heldOut(test, infos).from, ensemble };
  });
  return [{ from: 0n, ensemble: ensembles.length - 1 }, ...starts];
}

/** The index of the ensemble that forecasts the rows at a time. */
export function ensembleAt(periods: readonly Period[], time: bigint): number {
  return (periods.findLast(({ from }) => from <= time) ?? periods[0]).ensemble;
}
