import type { Config, Evidence } from '../config/schema.ts';
import { amount, aucs, count, list, milliseconds, money, plural, someOf } from '../format.ts';
import { minMedianMax } from '../stats/describe.ts';
import { breakEvenFee, breakEvenFeeBp } from '../stats/pnl.ts';
import { type PolicyResult, type ProfitTest, testProfit } from './profit-test.ts';
import type { Answers, EnsembleHorizon, PooledBook, Verdict } from './results.ts';

/** What a verdict rests on, over all folds together. */
export interface Findings {
  readonly horizons: readonly EnsembleHorizon[];
  readonly books: readonly PooledBook[];
  readonly runs: readonly (PolicyResult & { readonly flat: boolean })[];
  /** Sentences that limit what the result means. */
  readonly notes: readonly string[];
}

type VerdictSettings = Pick<Config, 'evidence' | 'fee' | 'size'>;

/** Is there a signal, and does it survive costs? */
export function answer(horizons: readonly EnsembleHorizon[], profit: ProfitTest): Answers {
  const signal = horizons.some((score) => score.signal);
  const tooShort = signal ? profit.tooShort : horizons.some((score) => score.tooShort);
  return { signal, survivesCosts: signal && profit.passed, tooShort };
}

/** The note that results on a synthetic market carry. */
export function syntheticNote(kind: string | undefined): string[] {
  return kind === undefined ? [] : [`The data is synthetic (${kind}), and says nothing about a real market.`];
}

function at(horizons: readonly EnsembleHorizon[]): string {
  return `at ${horizons.length === 1 ? 'horizon' : 'horizons'} ${list(horizons.map((score) => score.horizon))}`;
}

function describeSignal(horizons: readonly EnsembleHorizon[], { deviations, minBlocks }: Evidence): string[] {
  const about = (
    keep: (score: EnsembleHorizon) => boolean,
    words: (scores: EnsembleHorizon[]) => string,
  ): string[] => {
    const scores = horizons.filter(keep);
    return scores.length > 0 ? [words(scores)] : [];
  };
  const figures = (scores: readonly EnsembleHorizon[]): string =>
    `The test AUC is ${aucs(scores)} (logistic regression: ${aucs(scores, 'baselineAuc')})`;
  const margin = `${deviations} standard errors above chance`;
  return [
    ...about(
      (score) => score.signal,
      (scores) =>
        `The direction of the mid can be forecast ${at(scores)}. ${figures(scores)}, which is more than ${margin}.`,
    ),
    ...about(
      (score) => !score.signal && !score.tooShort && !score.unconfirmed,
      (scores) => `The forecaster has no signal ${at(scores)}. ${figures(scores)}, which is not ${margin}.`,
    ),
    ...about(
      (score) => score.unconfirmed,
      (scores) =>
        `No signal is claimed ${at(scores)}. ${figures(scores)}, but simulated bets on the forecasts did not clearly win. ` +
        'Short books and folds can flatter an AUC.',
    ),
    ...about(
      (score) => score.baselineSignal && !score.signal,
      (scores) => `Logistic regression does find one ${at(scores)}.`,
    ),
    ...about(
      (score) => score.movedRows === 0,
      (scores) =>
        `There is no AUC ${at(scores)}, because the mid did not both rise and fall within that span. Try a longer one.`,
    ),
    ...about(
      (score) => score.tooShort,
      (scores) =>
        `It takes ${minBlocks} blocks of test rows to judge a signal, and ${at(scores)} the data is too short: ` +
        `it has ${plural(Math.max(...scores.map((score) => score.blocks)), 'block')}.`,
    ),
  ];
}

function describeDelay({ horizons, books }: Findings): string[] {
  const sentences: string[] = [];
  const forecast = horizons.filter((score) => score.signal && score.fillAuc !== null);
  if (forecast.length > 0) {
    sentences.push(
      `Measured from the moment that an order would fill, the AUC is ${aucs(forecast, 'fillAuc')}.`,
    );
  }
  const delays = minMedianMax(books.map((book) => book.feedDelayMs));
  if (delays !== null) {
    const range = [...new Set([delays.min, delays.max].map(milliseconds))].join(' to ');
    sentences.push(`The feed's median delay is ${range}, and the latency comes on top of it.`);
  }
  return sentences.length > 0 ? [sentences.join(' ')] : [];
}

function describeBreakEven({ median, unit }: ProfitTest): string[] {
  const [perUnit, points] = [breakEvenFee(median), breakEvenFeeBp(median)];
  if (perUnit === null) return [];
  if (median.gross <= 0) return ['It earns nothing even before costs.'];
  if (perUnit < 0) return ['It loses to the spread alone, so no fee is low enough.'];
  const fees = [
    unit === 'price' && `${amount(perUnit)} per unit`,
    points !== null && `${amount(points)} bp of the value traded`,
  ];
  return [`The break-even fee is ${fees.filter(Boolean).join(', or ')}.`];
}

function describeTrading(profit: ProfitTest, { fee, size, evidence }: VerdictSettings): string {
  const { median, trials, unit } = profit;
  const charged = typeof fee === 'number' ? amount(fee) : fee.replace('bp', ' bp');
  const costs = fee === 0 ? 'after the spread, before fees' : `after the spread and a fee of ${charged}`;
  const sentences = [
    median.trades === 0
      ? 'The policy made no trade on the held-out rows.'
      : `On the held-out rows the policy made ${money(median.net, unit)} ${costs} (${money(median.gross, unit)} before costs) ` +
        `in ${plural(median.trades, 'trade')}.`,
  ];
  if (profit.tooShort) {
    sentences.push(
      `It takes ${evidence.minBlocks} blocks of decisions to judge a profit, and there are ${count(median.blocks)}.`,
    );
  } else if (median.net > 0 && !median.significant) {
    sentences.push('That is too small to tell from luck.');
  }
  // The fee that a lucky profit could bear would only mislead.
  if (median.significant || median.net <= 0) sentences.push(...describeBreakEven(profit));
  if (median.unfilled > 0) {
    sentences.push(
      `${count(median.unfilled)} of its orders did not fill, because the book held less than --size ${size} needs, or was one-sided or crossed.`,
    );
  }
  if (trials.some(({ net }) => net !== median.net)) {
    const range = `${money(trials[0].net, unit)} to ${money(trials[trials.length - 1].net, unit)}`;
    const which = trials.length === 2 ? 'worse' : 'middle one';
    sentences.push(
      `These figures are from the ${which} of ${trials.length} trials, which range from ${range}.`,
    );
  }
  return sentences.join(' ');
}

function describeBooks(books: readonly PooledBook[], { unit }: ProfitTest): string[] {
  if (books.length < 2) return [];
  const surviving = books.filter(({ verdict }) => verdict.survivesCosts).map(({ name }) => name);
  const adding =
    unit === 'bp' ? 'Books are added in basis points (bp), as if the same value were traded in each. ' : '';
  const short = books.filter(({ verdict }) => verdict.tooShort).map(({ name }) => name);
  if (short.length === books.length) return [`${adding}The data is too short to judge any book by itself.`];
  const found =
    surviving.length > 0
      ? `${count(surviving.length)} of ${count(books.length)} survive${surviving.length === 1 ? 's' : ''} costs: ${someOf(surviving)}`
      : `no book ${short.length > 0 ? 'that is long enough ' : ''}survives costs`;
  const rest = short.length > 0 ? ` The data is too short to judge ${someOf(short)}.` : '';
  return [`${adding}Judged one by one, ${found}.${rest}`];
}

function describeFlatModels({ runs }: Findings): string[] {
  const flat = runs.filter((run) => run.flat).length;
  if (flat === 0) return [];
  const which =
    flat < runs.length ? 'Some models were' : runs.length === 1 ? 'The model was' : 'The models were';
  return [
    `${which} saved as flat, so "warpline predict" holds no position there. The figures are those of the learned policy.`,
  ];
}

function headlineOf({ horizons, books }: Findings, profit: ProfitTest, fee: Config['fee']): string {
  const { signal, survivesCosts, tooShort } = answer(horizons, profit);
  if (horizons.every((score) => score.tooShort)) return 'The data is too short to tell.';
  if (!signal && horizons.some((score) => score.baselineSignal))
    return 'The forecaster found no signal, but logistic regression did.';
  if (!signal && tooShort)
    return `No signal was found, but the data is too short to tell ${at(horizons.filter((score) => score.tooShort))}.`;
  if (!signal) return 'No signal was found.';
  const survives = `There is a signal, and it survives ${fee === 0 ? 'the spread, before fees' : 'costs'}`;
  if (survivesCosts) return `${survives}.`;
  const surviving = books.filter(({ verdict }) => verdict.survivesCosts).length;
  if (surviving > 0)
    return `${survives}${fee === 0 ? ',' : ''} in ${count(surviving)} of ${plural(books.length, 'book')}, but not overall.`;
  if (profit.trials.every(({ trades, unfilled }) => trades === 0 && unfilled > 0))
    return 'There is a signal, but no order filled. Lower --size to test whether it survives costs.';
  if (tooShort) return 'There is a signal. The data is too short to tell whether it survives costs.';
  return 'There is a signal, but no clear profit after costs.';
}

/** Answers the question in plain words: is there a signal, and does it survive costs? */
export function reachVerdict(findings: Findings, settings: VerdictSettings): Verdict {
  const profit = testProfit(findings.runs, settings.evidence);
  return {
    ...answer(findings.horizons, profit),
    headline: headlineOf(findings, profit, settings.fee),
    details: [
      ...describeSignal(findings.horizons, settings.evidence),
      ...describeDelay(findings),
      describeTrading(profit, settings),
      ...describeBooks(findings.books, profit),
      ...describeFlatModels(findings),
      ...findings.notes,
    ],
  };
}
