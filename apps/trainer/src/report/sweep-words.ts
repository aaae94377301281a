// What the terminal and the page both say of a sweep.
import { describeValues, showValue } from '../config/grid.ts';
import { decimal, fineDecimal, money, plural, UNKNOWN } from '../format.ts';
import { minMedianMax } from '../stats/describe.ts';
import type { SweepReport } from '../store/formats.ts';

/** The settings from the best, with their values and their validation figures. */
export function comparisonOf({ sweep, runs }: SweepReport): { head: string[]; rows: string[][] } {
  const { settings, grid } = sweep;
  const [{ learnedPolicy }] = runs;
  const hasTrials = settings[0].trials.length > 1;
  const figures = ['Validation AUC', 'Mean', ...(hasTrials ? ['Single trials'] : []), 'Validation net'];
  const rows = settings.map(({ setting, values, validation, trials }, rank) => {
    const names = [`${rank + 1}`, `${setting}`, ...Object.values(values).map(showValue)];
    if (validation === null) return [...names, 'diverged', ...figures.slice(1).map(() => UNKNOWN)];
    const range = minMedianMax(trials.map(({ meanAuc }) => meanAuc));
    return [
      ...names,
      validation.aucs.map(decimal).join(' / '),
      fineDecimal(validation.meanAuc),
      ...(hasTrials ? [range ? `${fineDecimal(range.min)} to ${fineDecimal(range.max)}` : UNKNOWN] : []),
      money(validation.net, learnedPolicy.unit),
    ];
  });
  return { head: ['Rank', 'Setting', ...Object.keys(grid), ...figures], rows };
}

/** Which setting won, and how to read the figures. */
export function describeChoice({ sweep: { settings, rankBy } }: SweepReport): string[] {
  const [{ setting, values, trials }] = settings;
  const measure = rankBy === 'auc' ? 'mean AUC' : 'net result';
  return [
    `Of ${plural(settings.length, 'setting')}, number ${setting} has the best ${measure} on the validation rows: ${describeValues(values)}.`,
    'Those rows come before every test row, and no other setting was scored on the test rows.',
    trials.length > 1
      ? `Each figure is the mean of ${trials.length} trials. A gap that is smaller than the range of single trials may be luck.`
      : 'Each setting was trained with one seed, so a small gap may be luck. Add --trials to see how much the seed matters.',
  ];
}
