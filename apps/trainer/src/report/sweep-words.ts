// What the terminal and the page both say of a sweep.
import { countForecasters, describeValues, showValue } from '../config/grid.ts';
import { decimal, fineDecimal, money, plural, UNKNOWN } from '../format.ts';
import { minMedianMax } from '../stats/describe.ts';
import type { SweepReport } from '../store/formats.ts';

/** The settings from the best, with their values and their validation figures. The ranked figure has its trials' range. */
export function comparisonOf({ sweep, runs }: SweepReport): { head: string[]; rows: string[][] } {
  const { settings, grid, rankBy } = sweep;
  const showNet = (net: number | null): string => money(net, runs[0].learnedPolicy.unit);
  const [key, show, place] =
    rankBy === 'auc' ? (['meanAuc', fineDecimal, 2] as const) : (['net', showNet, 3] as const);
  const withRange = (cells: string[], range: string): string[] =>
    settings[0].trials.length > 1 ? cells.toSpliced(place, 0, range) : cells;
  const figures = withRange(['Validation AUC', 'Mean', 'Validation net'], 'Single trials');
  const rows = settings.map(({ setting, values, validation, trials }, rank) => {
    const names = [`${rank + 1}`, `${setting}`, ...Object.values(values).map(showValue)];
    if (validation === null) return [...names, 'diverged', ...figures.slice(1).map(() => UNKNOWN)];
    const range = minMedianMax(trials.map((trial) => trial[key]));
    const cells = [
      validation.aucs.map(decimal).join(' / '),
      fineDecimal(validation.meanAuc),
      showNet(validation.net),
    ];
    return [...names, ...withRange(cells, range ? `${show(range.min)} to ${show(range.max)}` : UNKNOWN)];
  });
  return { head: ['Rank', 'Setting', ...Object.keys(grid), ...figures], rows };
}

/** Which setting won, and how to read the figures. */
export function describeChoice({ sweep: { settings, grid, rankBy } }: SweepReport): string[] {
  const [{ setting, values, trials }] = settings;
  const measure = rankBy === 'auc' ? 'mean AUC' : 'net result';
  const usesBoth = rankBy === 'auc' && countForecasters(grid) < settings.length;
  const won = usesBoth ? 'is the best' : `has the best ${measure}`;
  return [
    `Of ${plural(settings.length, 'setting')}, number ${setting} ${won} on the validation rows: ${describeValues(values)}.`,
    ...(usesBoth
      ? [
          'Settings that differ only in the policy are ranked together by their mean AUC, and among themselves by the net result.',
        ]
      : []),
    'Those rows come before every test row, and the sweep scored no other setting on the test rows.',
    trials.length > 1
      ? `Each figure is the mean of ${trials.length} trials. A gap that is smaller than the range of single trials may be luck.`
      : 'Each setting was trained with one seed, so a small gap may be luck. Add --trials to see how much the seed matters.',
  ];
}
