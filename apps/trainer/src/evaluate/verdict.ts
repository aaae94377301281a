import type { Config, Evidence } from '../config/schema.ts';
import { amount, aucs, count, list, plural, signed } from '../format.ts';
import { isSignificant } from '../stats/bootstrap.ts';
import { sum } from '../stats/describe.ts';
import { addTotals, breakEvenFee, type Totals } from '../stats/pnl.ts';
import type { HorizonScore, ModelScore, Verdict } from './results.ts';

/** What a verdict rests on. */
export interface Findings {
  readonly config: Config;
  /** Over all finished folds together. */
  readonly horizons: readonly HorizonScore[];
  readonly runs: readonly ModelScore[];
  readonly missingFolds: readonly number[];
}

/** One seed's policies, followed through all folds. */
interface Walk extends Totals {
  readonly clear: boolean;
}

/** Each seed's walk, from the worst result to the best. */
function walks({ runs, config }: Findings, which: 'policy' | 'learnedPolicy'): Walk[] {
  const seeds = [...new Set(runs.map((run) => run.seed))];
  const walk = (seed: number): Walk => {
    const folds = runs.filter((run) => run.seed === seed).map((run) => run[which]);
    const totals = addTotals(folds);
    // A fold too short for a deviation is one draw, and as uncertain as it is large.
    const deviation = Math.hypot(...folds.map((fold) => fold.netDeviation ?? fold.net));
    const blocks = sum(folds.map((fold) => (fold.netDeviation === null ? 0 : fold.blocks)));
    return { ...totals, clear: isSignificant(totals.net, deviation, blocks, config.evidence) };
  };
  return seeds.map(walk).sort((a, b) => a.net - b.net);
}

/** The middle one, or of two middles the worse. */
function typical(sorted: readonly Walk[]): Walk {
  return sorted[Math.floor((sorted.length - 1) / 2)];
}

function at(horizons: readonly HorizonScore[]): string {
  return `at ${horizons.length === 1 ? 'horizon' : 'horizons'} ${list(horizons.map((score) => score.horizon))}`;
}

function describeSignal(horizons: readonly HorizonScore[], { deviations, minBlocks }: Evidence): string[] {
  const found = horizons.filter((score) => score.signal);
  const short = horizons.filter((score) => score.tooShort);
  const unconfirmed = horizons.filter((score) => score.unconfirmed);
  const absent = horizons.filter((score) => !score.signal && !score.tooShort && !score.unconfirmed);
  const missed = horizons.filter((score) => score.baselineSignal && !score.signal);
  const figures = (scores: readonly HorizonScore[]): string =>
    `test AUC is ${aucs(scores)} (logistic regression: ${aucs(scores, 'baselineAuc')})`;
  const sentences: string[] = [];
  if (found.length > 0) {
    sentences.push(
      `The direction of the mid can be forecast ${at(found)}: ${figures(found)}, over ${deviations} deviations above chance.`,
    );
  }
  if (absent.length > 0) {
    sentences.push(
      `The forecaster has no signal ${at(absent)}: ${figures(absent)}, which is not ${deviations} deviations above chance.`,
    );
  }
  if (unconfirmed.length > 0) {
    sentences.push(
      `No signal is claimed ${at(unconfirmed)}: ${figures(unconfirmed)}, but bets on the forecasts did not clearly win. ` +
        'Short books and folds can flatter an AUC.',
    );
  }
  if (missed.length > 0) {
    sentences.push(`Logistic regression does find one ${at(missed)}.`);
  }
  if (short.length > 0) {
    const blocks = plural(Math.max(...short.map((score) => score.blocks)), 'block');
    sentences.push(
      `It takes ${minBlocks} blocks of test rows to judge a signal, and ${at(short)} the data is too short: it has ${blocks}.`,
    );
  }
  return sentences;
}

/** What to make of a result: whether a profit could be luck, and what fee it could bear. */
function weigh(walk: Walk): string[] {
  const fee = breakEvenFee(walk);
  if (fee === null) return [];
  const doubt = walk.net > 0 && !walk.clear ? ['That is too small or too brief to tell from luck.'] : [];
  const hopeless = fee < 0 ? ': it loses to the spread alone' : '';
  return [...doubt, `The break-even fee is ${amount(fee)} a unit${hopeless}.`];
}

/** Finishes a sentence that ends in "made" with the middle trial's result, and goes on to weigh it. */
function describeResult(opening: string, sorted: readonly Walk[], fee: number): string {
  const middle = typical(sorted);
  const costs = fee === 0 ? 'after the spread, before fees' : `after the spread and a fee of ${amount(fee)}`;
  const result = `${signed(middle.net)} ${costs} (${signed(middle.gross)} before costs)`;
  const sentences = [`${opening} ${result} in ${plural(middle.trades, 'trade')}.`, ...weigh(middle)];
  if (sorted.length > 1) {
    const range = `${signed(sorted[0].net)} to ${signed(sorted[sorted.length - 1].net)}`;
    const which = sorted.length === 2 ? 'worse' : 'middle one';
    sentences.push(
      `These figures are from the ${which} of ${sorted.length} trials, which range from ${range}.`,
    );
  }
  return sentences.join(' ');
}

function describeFlat(findings: Findings, gateTooShort: boolean): string[] {
  const { fee, evidence } = findings.config;
  const cause = gateTooShort
    ? `the validation rows are too short to tell whether it earns (${evidence.minBlocks} blocks of decisions are needed)`
    : `its profit on validation rows was not ${evidence.deviations} deviations above zero`;
  const learned = walks(findings, 'learnedPolicy');
  const otherwise = learned.some((walk) => walk.trades > 0)
    ? describeResult('Had it traded, the learned policy would have made', learned, fee)
    : 'The learned policy would not have traded either.';
  return [`The policy stays flat, because ${cause}.`, otherwise];
}

function describeTrading({ runs, config }: Findings, chosen: readonly Walk[]): string[] {
  const trading = runs.filter((run) => run.gate.trades).length;
  const share =
    trading < runs.length ? ` in ${count(trading)} of ${runs.length} runs, and stays flat in the rest` : '';
  return [describeResult(`The policy trades${share}. On the test rows it made`, chosen, config.fee)];
}

function caveats({ config, missingFolds }: Findings): string[] {
  const { synthetic } = config.data;
  const sentences: string[] = [];
  if (missingFolds.length > 0) {
    const folds =
      missingFolds.length === 1 ? `fold ${missingFolds[0]} is` : `folds ${list(missingFolds)} are`;
    sentences.push(`This is a partial result: ${folds} not finished.`);
  }
  if (synthetic !== undefined) {
    sentences.push(`The data is synthetic (${synthetic}), and says nothing about a real market.`);
  }
  return sentences;
}

/** Answers the question in plain words: is there a signal, and does it survive costs? */
export function reachVerdict(findings: Findings): Verdict {
  const { config, horizons, runs } = findings;
  const { minBlocks } = config.evidence;
  const chosen = walks(findings, 'policy');
  const signal = horizons.some((score) => score.signal);
  const survivesCosts = signal && chosen.filter((walk) => walk.clear).length > chosen.length / 2;
  const gateTooShort = runs.every((run) => run.gate.blocks < minBlocks);

  let headline = 'There is a signal, but no clear profit after costs.';
  if (horizons.every((score) => score.tooShort)) headline = 'The data is too short to tell.';
  else if (!signal && horizons.some((score) => score.baselineSignal))
    headline = 'The forecaster found no signal, but logistic regression did.';
  else if (!signal) headline = 'No signal was found.';
  else if (survivesCosts && config.fee === 0)
    headline = 'There is a signal, and it survives the spread, before fees.';
  else if (survivesCosts) headline = 'There is a signal, and it survives costs.';
  else if (gateTooShort)
    headline = 'There is a signal. The data is too short to tell whether it survives costs.';

  const trades = runs.some((run) => run.gate.trades);
  const policy = trades ? describeTrading(findings, chosen) : describeFlat(findings, gateTooShort);
  const details = [...describeSignal(horizons, config.evidence), ...policy, ...caveats(findings)];
  return { signal, survivesCosts, headline, details };
}
