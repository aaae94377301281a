import { combinationsOf, type Grid, type Ranking } from '../config/grid.ts';
import { RunError } from '../errors.ts';
import type { RankedSetting, SettingRecord, SweepSummary } from './formats.ts';
import { meanValidation } from './validation.ts';

/** What settings are compared by, in turn. Those of the policy leave the AUC as it is, so the net result decides among them. */
function scoresOf({ validation }: RankedSetting, rankBy: Ranking): number[] {
  const [auc, net] = [validation?.meanAuc ?? 0.5, validation?.net ?? 0];
  return [Number(validation !== null), ...(rankBy === 'auc' ? [auc, net] : [net, auc])];
}

/** Orders a grid's settings from the best, given each one's record. It throws a `RunError` if all diverged. */
export function rankSettings(grid: Grid, rankBy: Ranking, records: readonly SettingRecord[]): SweepSummary {
  const settings = combinationsOf(grid).map((values, index) => {
    const { trials, diverged } = records[index];
    return { setting: index + 1, values, validation: diverged ? null : meanValidation(trials), trials };
  });
  settings.sort((a, b) => {
    const [first, second] = [scoresOf(a, rankBy), scoresOf(b, rankBy)];
    return second.map((score, at) => score - first[at]).find((gap) => gap !== 0) ?? 0;
  });
  if (settings[0].validation === null) {
    throw new RunError(
      'Training diverged with every setting.\nLower forecaster.learningRate or policy.learningRate, and sweep into a new folder.',
    );
  }
  return { rankBy, grid, best: settings[0].setting, settings };
}
