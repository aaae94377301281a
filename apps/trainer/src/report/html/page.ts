import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { formatConfig } from '../../config/load.ts';
import type { Config } from '../../config/schema.ts';
import { byName, clock } from '../../format.ts';
import type { FoldResult, Summary, SweepReport } from '../../store/formats.ts';
import type { MetricsRow } from '../../train/metrics-row.ts';
import { renderBook } from './book.ts';
import { renderData } from './data.ts';
import { renderImportance } from './features.ts';
import { html, Markup, panel } from './markup.ts';
import { describeBooks, renderOverview, renderVerdict } from './overview.ts';
import { renderSweep } from './sweep.ts';
import { renderTraining } from './training.ts';

/** What a report shows. */
export interface ReportInput {
  readonly config: Config;
  readonly summary: Summary | SweepReport;
  readonly folds: readonly FoldResult[];
  /** In the order of the summary's runs. */
  readonly metrics: readonly (readonly MetricsRow[])[];
}

/** Joins files into one text. Paths that start with a dot are relative to the built command. */
async function bundle(...specifiers: string[]): Promise<string> {
  const { resolve } = createRequire(import.meta.url);
  return (await Promise.all(specifiers.map((specifier) => readFile(resolve(specifier), 'utf8')))).join('\n');
}

function renderFold({ config, folds, metrics }: ReportInput, index: number): Markup {
  const fold = folds[index];
  const { train, validation, test } = fold.split;
  const { books } = fold.ensemble;
  const busiest = books.toSorted((a, b) => b.rows - a.rows)[0];
  return html`<section class="fold">
    <h2>${config.folds > 1 ? `Fold ${fold.fold}` : 'In detail'}</h2>
    <p class="note">Trained from ${clock(train.from)}, validated from ${clock(validation.from)}, tested from
      ${clock(test.from)} to ${clock(test.to)} UTC.</p>
    ${books.toSorted(byName).map((book) => renderBook(fold, books.indexOf(book), book === busiest, config))}
    ${fold.models.map((model, trial) =>
      renderTraining(
        model,
        metrics[index * config.trials + trial],
        index === 0 && trial === 0,
        config.horizons,
      ),
    )}
  </section>`;
}

/** The whole report, as one page that loads nothing from anywhere. */
export async function renderReport(input: ReportInput): Promise<string> {
  const { config, summary, folds } = input;
  const script = await bundle('uplot/dist/uPlot.iife.min.js', './page/charts.global.js');
  const style = await bundle('uplot/dist/uPlot.min.css', './page/report.css');
  const scriptHash = createHash('sha256').update(script).digest('base64');
  const policy = `default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${scriptHash}'`;
  return html`<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta http-equiv="Content-Security-Policy" content="${policy}">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <title>${describeBooks(summary)}: Warpline report</title>
  <style>${new Markup(style)}</style>
</head>
<body>
<main>
  ${renderVerdict(summary, config)}
  ${'sweep' in summary && renderSweep(summary)}
  ${renderOverview(summary, config)}
  ${summary.importance !== null && renderImportance(summary.importance)}
  ${folds.map((_, index) => renderFold(input, index))}
  ${renderData(summary.data)}
  ${panel('Settings', 'config.toml', false, html`<pre>${formatConfig(config)}</pre>`)}
</main>
<script>${new Markup(script)}</script>
</body>
</html>
`.text;
}
