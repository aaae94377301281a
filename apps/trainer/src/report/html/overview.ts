import type { Config } from '../../config/schema.ts';
import type { HorizonScore, Summary } from '../../evaluate/results.ts';
import { aucs, clock, count, decimal, interval, list, plural, signed } from '../../format.ts';
import { aucScale, SCALE_KEY, signalBadge } from './auc-scale.ts';
import { badge, html, type Markup, table } from './markup.ts';

const NAMED_BOOKS = 3;

/** The books of a run, in a few words. */
export function subjectOf({ books }: Summary): string {
  return books.length > NAMED_BOOKS ? plural(books.length, 'book') : list(books.map((book) => book.name));
}

/** The top of the page: the answer, and what it was asked of. */
export function renderVerdict(summary: Summary, config: Config): Markup {
  const { verdict, data, device } = summary;
  const facts = [
    subjectOf(summary),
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
    <p class="label">${plural(score.horizon, 'snapshot')} ahead ${signalBadge(score)}</p>
    <p class="figure">${decimal(score.auc)} <small>test AUC</small></p>
    ${aucScale(score, summary.horizons)}
    <dl>
      <dt>95% interval</dt><dd>${interval(score.aucInterval)}</dd>
      <dt>Logistic regression</dt><dd>${decimal(score.baselineAuc)}</dd>
      ${summary.runs.length > 1 && html`<dt>Single runs</dt><dd>${interval(auc && [auc.min, auc.max])}</dd>`}
    </dl>
  </div>`;
}

function aucCells(horizons: readonly HorizonScore[]): Markup[] {
  return horizons.map(
    (score) => html`<span class="${score.signal && 'clear'}">${decimal(score.auc)}</span>
      ${score.aucDeviation !== null && html`<small>± ${decimal(score.aucDeviation)}</small>`}`,
  );
}

/** The run as a whole: each horizon, each book, and every fold and trial. */
export function renderOverview(summary: Summary, config: Config): Markup {
  const aucHeads = config.horizons.map((horizon) => `AUC at ${horizon}`);
  const books = table(
    ['Book', 'Moved rows', ...aucHeads, 'Logistic regression'],
    summary.books.map(({ name, horizons }) => [
      name,
      count(horizons[0].movedRows),
      ...aucCells(horizons),
      aucs(horizons, 'baselineAuc'),
    ]),
  );
  const runs = table(
    ['Fold', 'Seed', ...aucHeads, 'Policy', 'Net', 'Trades', 'Net had it traded', 'µs a step', 'Weights'],
    summary.runs.map((run) => [
      run.fold,
      run.seed,
      ...aucCells(run.horizons),
      badge(run.gate.trades ? 'trades' : 'flat', run.gate.trades),
      signed(run.policy.net),
      count(run.policy.trades),
      signed(run.learnedPolicy.net),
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
    <p class="note">AUC ± one deviation, in bold where it is a signal. Results are in price units for one unit
      traded${config.fee === 0 && ', before fees'}.
      ${config.folds > 1 && 'A fold can be too short to tell by itself; the verdict takes all of them together.'}
      ${config.trials > 1 && "The verdict and the books' AUCs are those of the mean of each fold's trials."}</p>
    ${runs}
  </section>`;
}
