import { showValue } from '../../config/grid.ts';
import { fineDecimal, money } from '../../format.ts';
import type { RankedSetting, SweepReport } from '../../store/formats.ts';
import { meanValidation } from '../../store/validation.ts';
import { comparisonOf, describeChoice } from '../sweep-words.ts';
import { badge, type Content, html, type Markup, table } from './markup.ts';

/** Draws each setting's score, and the range of its trials, on one scale. */
function scoreMarks({ settings, rankBy }: SweepReport['sweep']): Content[] {
  const key = rankBy === 'auc' ? 'meanAuc' : 'net';
  const scoresOf = ({ trials, validation }: RankedSetting): number[] =>
    validation === null ? [] : trials.map((trial) => trial[key]).filter((score) => score !== null);
  const all = settings.flatMap(scoresOf).sort((a, b) => a - b);
  const [low, high] = [all[0], all[all.length - 1]];
  const x = (score: number): string =>
    `${(high > low ? 5 + (90 * (score - low)) / (high - low) : 50).toFixed(1)}%`;
  return settings.map((setting) => {
    const [scores, mean = null] = [scoresOf(setting), setting.validation?.[key]];
    return (
      mean !== null &&
      html`<svg class="scale" height="12" aria-hidden="true">
        <line class="track" x1="0" x2="100%" y1="6" y2="6"/>
        <line class="range" x1="${x(Math.min(...scores))}" x2="${x(Math.max(...scores))}" y1="6" y2="6"/>
        <circle class="estimate" cx="${x(mean)}" cy="6" r="4.5"/>
      </svg>`
    );
  });
}

/** For each value of each key, the mean over all settings that have it. */
function effectsTable({ sweep: { grid, settings }, runs }: SweepReport): Markup {
  const rows = Object.entries(grid).flatMap(([key, values]) =>
    values.map((value, at) => {
      const own = settings.filter((setting) => showValue(setting.values[key]) === showValue(value));
      const scores = own.map(({ validation }) => validation).filter((score) => score !== null);
      const { meanAuc = null, net = null } = scores.length > 0 ? meanValidation(scores) : {};
      const figures = [
        fineDecimal(meanAuc),
        money(net, runs[0].learnedPolicy.unit),
        own.length - scores.length,
      ];
      return [at === 0 && key, showValue(value), ...figures];
    }),
  );
  return table(['Key', 'Value', 'Mean validation AUC', 'Mean validation net', 'Diverged'], rows);
}

/** How the settings of a sweep compare. */
export function renderSweep(report: SweepReport): Markup {
  const { head, rows } = comparisonOf(report);
  const marks = scoreMarks(report.sweep);
  const cells = rows.map(([rank, ...rest], at) => [
    at === 0 ? badge('best', true) : rank,
    ...rest,
    marks[at],
  ]);
  return html`<section id="sweep">
    <h2>Settings compared</h2>
    <p class="note">${describeChoice(report).join(' ')} The rest of this page is about the best setting.</p>
    ${table([...head, ''], cells)}
    ${
      Object.keys(report.sweep.grid).length > 1 &&
      html`<h3>Each key by itself</h3>
        <p class="note">Each row is the mean over all settings that have its value, apart from those that diverged.</p>
        ${effectsTable(report)}`
    }
  </section>`;
}
