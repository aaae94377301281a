import type { EnsembleHorizon, HorizonScore, ModelScore, PooledBook } from '../../evaluate/results.ts';
import { USER_GROUP } from '../../features/selection.ts';
import { amount, aucs, count, decimal, fineDecimal, interval, list, money } from '../../format.ts';
import type { Summary } from '../../store/formats.ts';
import type { MetricsRow } from '../../train/metrics-row.ts';
import { table } from './text.ts';

/** A line of progress, from a trial's latest metrics. */
export function describeStep({ phase, step, loss, validationAuc, validationNet }: MetricsRow): string {
  const parts = [`${phase} step ${step}`];
  if (loss !== undefined) parts.push(`loss ${decimal(loss)}`);
  if (validationAuc) parts.push(`validation AUC ${validationAuc.map(decimal).join(' / ')}`);
  if (validationNet !== undefined) parts.push(`validation result ${validationNet.toPrecision(3)}`);
  return parts.join(', ');
}

/** The headings of `modelCells`. */
export const MODEL_HEADINGS = ['AUC', 'Net', 'Gross', 'Trades'];

/** A model's AUCs and its learned policy's result. */
export function modelCells({ horizons, learnedPolicy }: ModelScore): string[] {
  const { net, gross, trades, unit } = learnedPolicy;
  return [aucs(horizons), money(net, unit), money(gross, unit), count(trades)];
}

function signalWord({ signal, tooShort, unconfirmed }: HorizonScore): string {
  if (tooShort) return 'too short';
  if (unconfirmed) return 'unconfirmed';
  return signal ? 'yes' : 'no';
}

function horizonTable({ horizons, spread, runs }: Summary): string {
  const range = (column: number): string[] => {
    const { auc } = spread.horizons[column];
    return runs.length > 1 ? [interval(auc && [auc.min, auc.max])] : [];
  };
  return table(
    [
      'Horizon',
      'Test AUC',
      '95% interval',
      'From fill',
      'Logistic',
      'Signal',
      ...(runs.length > 1 ? ['Single runs'] : []),
    ],
    horizons.map((score, column) => [
      score.horizon,
      decimal(score.auc),
      interval(score.aucInterval),
      decimal(score.fillAuc),
      decimal(score.baselineAuc),
      signalWord(score),
      ...range(column),
    ]),
  );
}

/** The headings of `forecastCells`. */
export const FORECAST_HEADINGS = ['AUC', 'From fill', 'Logistic', 'Signal'];

/** A forecast's AUCs, the baseline's, and whether they are a signal. */
export function forecastCells(horizons: readonly EnsembleHorizon[]): string[] {
  const signal = horizons.every((score) => score.tooShort)
    ? 'too short'
    : horizons.map(signalWord).join(' / ');
  return [aucs(horizons), aucs(horizons, 'fillAuc'), aucs(horizons, 'baselineAuc'), signal];
}

/** Each book's own cost verdict, if there are several books. */
export function costTables(books: readonly PooledBook[]): string[] {
  const rows = books.map(({ name, verdict: { net, netBp, trades, tooShort, survivesCosts } }) => [
    name,
    money(net, 'price'),
    money(netBp, 'bp'),
    count(trades),
    tooShort ? 'too short' : survivesCosts ? 'yes' : 'no',
  ]);
  return books.length > 1 ? [table(['Book', 'Net', 'Net in bp', 'Trades', 'Survives costs'], rows)] : [];
}

function bookTables({ books }: Summary): string[] {
  const rows = books.map(({ name, horizons }) => [name, ...forecastCells(horizons)]);
  return books.length > 1 ? [table(['Book', ...FORECAST_HEADINGS], rows), ...costTables(books)] : [];
}

function runTable({ runs }: Summary): string {
  return table(
    ['Fold', 'Seed', ...MODEL_HEADINGS, 'µs per step'],
    runs.map((run) => [run.fold, run.seed, ...modelCells(run), count(run.stepMicroseconds)]),
  );
}

/** The figures to choose settings by. Later folds validate on test rows, so they are left out. */
function validationLines({ validation, runs, folds }: Summary): string[] {
  if (validation === null) return [];
  const trials = runs.filter(({ fold }) => fold === 0);
  const scope = `${folds.length > 1 ? "fold 0's" : 'the'} validation rows${trials.length > 1 ? `, over ${trials.length} trials,` : ''}`;
  const { aucs, meanAuc, net } = validation;
  return [
    `On ${scope} the AUC is ${aucs.map(decimal).join(' / ')} (mean ${fineDecimal(meanAuc)}) and the net result is ${money(net, runs[0].learnedPolicy.unit)}. Choose settings by these figures, and not by the test rows.`,
  ];
}

const LEADING_GROUPS = 4;

/** The groups of features that matter most, and where the user's own rank. */
function importanceLines({ importance, verdict }: Summary): string[] {
  if (importance === null) return [];
  const { groups, features } = importance;
  const leading = groups.slice(0, LEADING_GROUPS).map(({ name, aucLoss }) => `${name} (${decimal(aucLoss)})`);
  const own = features.flatMap(({ name, group, aucLoss, mean, deviation }, rank) => {
    const place = deviation === 0 ? 'never varies' : `${rank + 1} of ${features.length}`;
    return group === USER_GROUP ? [[name, fineDecimal(aucLoss), place, amount(mean), amount(deviation)]] : [];
  });
  const sentence = `The groups of features that matter most, by the validation AUC lost when they are permuted: ${list(leading)}.`;
  return [
    // Without a signal, the figures are noise.
    ...(verdict.signal ? [sentence] : []),
    ...(own.length > 0 ? [table(['Your feature', 'AUC lost', 'Rank', 'Mean', 'Deviation'], own)] : []),
  ];
}

/** A run's tables, then its verdict, as paragraphs. */
export function describeSummary(summary: Summary): string[] {
  const { headline, details } = summary.verdict;
  return [
    horizonTable(summary),
    ...bookTables(summary),
    runTable(summary),
    ...validationLines(summary),
    ...importanceLines(summary),
    headline,
    details.join('\n'),
  ];
}
