import { combinationsOf, forecasterOf, type Grid, type Ranking } from '../config/grid.ts';
import { RunError } from '../errors.ts';
import { mean } from '../stats/describe.ts';
import type { RankedSetting, SettingRecord, SweepSummary } from './formats.ts';
import { meanValidation } from './validation.ts';

/** The mean AUC of each forecaster, over the settings that differ only in the policy and did not diverge. */
function forecasterAucs(settings: readonly RankedSetting[]): Map<string, number> {
  const aucs = new Map<string, number[]>();
  for (const { values, validation } of settings) {
    const name = forecasterOf(values);
    if (validation !== null) aucs.set(name, [...(aucs.get(name) ?? []), validation.meanAuc ?? 0.5]);
  }
  return new Map([...aucs].map(([name, scores]) => [name, mean(scores)]));
}

/** What settings are compared by, in turn. Those with one forecaster share its AUC, so the net result decides among them. */
function scoresOf(
  { values, validation }: RankedSetting,
  rankBy: Ranking,
  aucs: Map<string, number>,
): number[] {
  if (validation === null) return [0, 0, 0];
  const [auc, net] = [aucs.get(forecasterOf(values)) ?? 0.5, validation.net ?? 0];
  return [1, ...(rankBy === 'auc' ? [auc, net] : [net, auc])];
}

/** Orders a grid's settings from the best, given each one's record. It throws a `RunError` if all diverged. */
export function rankSettings(grid: Grid, rankBy: Ranking, records: readonly SettingRecord[]): SweepSummary {
  const settings = combinationsOf(grid).map((values, index) => {
    const { trials, diverged } = records[index];
    return { setting: index + 1, values, validation: diverged ? null : meanValidation(trials), trials };
  });
  const aucs = forecasterAucs(settings);
  settings.sort((a, b) => {
    const [first, second] = [scoresOf(a, rankBy, aucs), scoresOf(b, rankBy, aucs)];
    return second.map((score, at) => score - first[at]).find((gap) => gap !== 0) ?? 0;
  });
  if (settings[0].validation === null) {
    throw new RunError(
      'Training diverged with every setting.\nLower forecaster.learningRate or policy.learningRate, and sweep into a new folder.',
    );
  }
  return { rankBy, grid, best: settings[0].setting, settings };
}
