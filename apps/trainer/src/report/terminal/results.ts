import type { HorizonScore, ModelScore, Summary } from '../../evaluate/results.ts';
import { aucs, count, decimal, interval, signed } from '../../format.ts';
import { table } from './text.ts';

/** The headings of `modelCells`. */
export const MODEL_HEADINGS = ['AUC', 'Policy', 'Net', 'Gross', 'Trades'];

/** A model's AUCs and its chosen policy's result. */
export function modelCells({ horizons, gate, policy }: ModelScore): string[] {
  const { net, gross, trades } = policy;
  return [aucs(horizons), gate.trades ? 'trades' : 'flat', signed(net), signed(gross), count(trades)];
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
      'Logistic',
      'Signal',
      ...(runs.length > 1 ? ['Single runs'] : []),
    ],
    horizons.map((score, column) => [
      score.horizon,
      decimal(score.auc),
      interval(score.aucInterval),
      decimal(score.baselineAuc),
      signalWord(score),
      ...range(column),
    ]),
  );
}

/** The headings of `forecastCells`. */
export const FORECAST_HEADINGS = ['AUC', 'Logistic', 'Signal'];

/** A forecast's AUCs, the baseline's, and whether they are a signal. */
export function forecastCells(horizons: readonly HorizonScore[]): string[] {
  const signal = horizons.every((score) => score.tooShort)
    ? 'too short'
    : horizons.map(signalWord).join(' / ');
  return [aucs(horizons), aucs(horizons, 'baselineAuc'), signal];
}

function bookTable({ books }: Summary): string {
  return table(
    ['Book', ...FORECAST_HEADINGS],
    books.map(({ name, horizons }) => [name, ...forecastCells(horizons)]),
  );
}

function runTable({ runs }: Summary): string {
  return table(
    ['Fold', 'Seed', ...MODEL_HEADINGS, 'µs a step'],
    runs.map((run) => [run.fold, run.seed, ...modelCells(run), count(run.stepMicroseconds)]),
  );
}

/** A run's tables, then its verdict, as paragraphs. */
export function describeSummary(summary: Summary): string[] {
  const { headline, details } = summary.verdict;
  const books = summary.books.length > 1 ? [bookTable(summary)] : [];
  return [horizonTable(summary), ...books, runTable(summary), headline, details.join('\n')];
}
