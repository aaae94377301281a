import type { Config } from '../../config/schema.ts';
import type { Answers, HorizonScore } from '../../evaluate/results.ts';
import {
  aucs,
  clock,
  count,
  decimal,
  fineDecimal,
  interval,
  list,
  milliseconds,
  money,
  plural,
} from '../../format.ts';
import type { Summary } from '../../store/formats.ts';
import { aucScale, SCALE_KEY, signalBadge } from './auc-scale.ts';
import { badge, type Content, html, type Markup, table } from './markup.ts';

const NAMED_BOOKS = 3;

/** The books of a run, in a few words. */
export function describeBooks({ books }: Summary): string {
  return books.length > NAMED_BOOKS ? plural(books.length, 'book') : list(books.map((book) => book.name));
}

/** The top of the page: the answer, and what it was asked of. */
export function renderVerdict(summary: Summary, config: Pick<Config, 'folds' | 'trials'>): Markup {
  const { verdict, data, device } = summary;
  const facts = [
    describeBooks(summary),
    `${clock(data.firstTime)} to ${clock(data.lastTime)} UTC`,
    plural(data.snapshots, 'snapshot'),
    `${plural(config.folds, 'fold')} × ${plural(config.trials, 'trial')}`,
    device,
  ];
  return html`<header>
    <p class="brand">Warpline${data.synthetic !== null && html`<span class="badge warning">synthetic data</span>`}</p>
    <h1>${verdict.headline}</h1>
    ${verdict.details.map((sentence) => html`<p class="detail">${sentence}</p>`)}
    <ul class="facts">${facts.map((fact) => html`<li>${fact}</li>`)}</ul>
  </header>`;
}

function horizonCard(summary: Summary, column: number): Markup {
  const score = summary.horizons[column];
  const { auc } = summary.spread.horizons[column];
  return html`<div class="card">
    <p class="label">${typeof score.horizon === 'number' ? plural(score.horizon, 'snapshot') : score.horizon} ahead ${signalBadge(score)}</p>
    <p class="figure">${decimal(score.auc)} <small>test AUC</small></p>
    ${aucScale(score, summary.horizons)}
    <dl>
      <dt>95% interval</dt><dd>${interval(score.aucInterval)}</dd>
      <dt>From the fill</dt><dd>${decimal(score.fillAuc)}</dd>
      <dt>Logistic regression</dt><dd>${decimal(score.baselineAuc)}</dd>
      ${summary.runs.length > 1 && html`<dt>Single runs</dt><dd>${interval(auc && [auc.min, auc.max])}</dd>`}
      <dt>Validation AUC</dt><dd>${decimal(summary.validation?.aucs[column] ?? null)}</dd>
    </dl>
  </div>`;
}

function aucCells(horizons: readonly HorizonScore[]): Markup[] {
  return horizons.map(
    (score) => html`<span class="${score.signal && 'clear'}">${decimal(score.auc)}</span>
      ${score.aucDeviation !== null && html`<small>± ${decimal(score.aucDeviation)}</small>`}`,
  );
}

function costBadge({ signal, survivesCosts, tooShort }: Answers): Markup {
  if (tooShort) return badge('too short to tell', false);
  if (!signal) return badge('no signal', false);
  return badge(survivesCosts ? 'survives' : 'no clear profit', survivesCosts);
}

function renderValidation({ runs, folds }: Summary, aucHeads: readonly string[]): Content {
  const rows = runs.flatMap(({ fold, seed, validation, learnedPolicy }) =>
    validation === null
      ? []
      : [
          [
            fold,
            seed,
            ...validation.aucs.map(decimal),
            fineDecimal(validation.meanAuc),
            money(validation.net, learnedPolicy.unit),
          ],
        ],
  );
  return (
    rows.length > 0 &&
    html`<section id="validation">
    <h2>Validation</h2>
    <p class="note">Choose between settings by these figures, so that the test rows stay a fair test. These rows also chose
      the weights, so they flatter a model a little.
      ${folds.some(({ fold }) => fold > 0) && "Use fold 0 alone, as the cards above do: each later fold validates on an earlier one's test rows."}</p>
    ${table(['Fold', 'Seed', ...aucHeads, 'Mean', 'Net'], rows)}
  </section>`
  );
}

/** The run as a whole: each horizon, each book, and every fold and trial. */
export function renderOverview(
  summary: Summary,
  config: Pick<Config, 'horizons' | 'fee' | 'folds' | 'trials'>,
): Markup {
  const aucHeads = config.horizons.map((horizon) => `AUC at ${horizon}`);
  const books = table(
    ['Book', 'Moved rows', ...aucHeads, 'From fill', 'Logistic', 'Feed delay', 'Net', 'Costs'],
    summary.books.map(({ name, horizons, feedDelayMs, verdict }) => [
      name,
      count(horizons[0].movedRows),
      ...aucCells(horizons),
      aucs(horizons, 'fillAuc'),
      aucs(horizons, 'baselineAuc'),
      milliseconds(feedDelayMs),
      money(verdict.netBp, 'bp'),
      costBadge(verdict),
    ]),
  );
  const runs = table(
    ['Fold', 'Seed', ...aucHeads, 'Net', 'Before costs', 'Trades', 'µs per step', 'Weights'],
    summary.runs.map((run) => [
      run.fold,
      run.seed,
      ...aucCells(run.horizons),
      money(run.learnedPolicy.net, run.learnedPolicy.unit),
      money(run.learnedPolicy.gross, run.learnedPolicy.unit),
      count(run.learnedPolicy.trades),
      count(run.stepMicroseconds),
      html`<code title="${run.weightsSha256}">${run.weightsSha256.slice(0, 8)}</code>`,
    ]),
  );
  return html`<section>
    <div class="cards">${summary.horizons.map((_, column) => horizonCard(summary, column))}</div>
    ${SCALE_KEY}
  </section>
  ${summary.books.length > 1 && html`<section><h2>Books</h2>${books}</section>`}
  <section>
    <h2>Runs</h2>
    <p class="note">Each AUC has one standard error beside it, and is bold where it is a signal. The net result is the
      policy's on the test rows, after the spread${config.fee === 0 ? ' but before fees' : ' and fees'}.
      ${config.folds > 1 && 'One fold can be too short to judge by itself, so the verdict takes all of them together.'}
      ${config.trials > 1 && "The verdict and the books' AUCs are those of the mean of each fold's trials."}</p>
    ${runs}
  </section>
  ${renderValidation(summary, aucHeads)}`;
}
