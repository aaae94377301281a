import type { Horizon } from '../../config/horizon.ts';
import type { ModelScore } from '../../evaluate/results.ts';
import { count, plural } from '../../format.ts';
import { sum } from '../../stats/describe.ts';
import type { MetricsRow } from '../../train/metrics-row.ts';
import { type Chart, figure, type Line } from './chart.ts';
import { html, type Markup, panel } from './markup.ts';

const MAX_POINTS = 500;

type Reading = (row: MetricsRow) => number | null | undefined;

function line(
  rows: readonly MetricsRow[],
  label: string,
  read: Reading,
  colour: number,
  style?: Line['style'],
): Line {
  const known = rows.filter((row) => typeof read(row) === 'number');
  const stride = Math.ceil(known.length / MAX_POINTS);
  const shown = known.filter((_, index) => index % stride === 0 || index === known.length - 1);
  return { label, x: shown.map((row) => row.step), y: shown.map((row) => read(row) ?? null), colour, style };
}

function charts(
  { chosenSteps }: ModelScore,
  rows: readonly MetricsRow[],
  horizons: readonly Horizon[],
): Markup[] {
  const byStep = (title: string, note: string, chart: Omit<Chart, 'xLabel'>): Markup =>
    figure(title, note, { xLabel: 'Step', ...chart });
  const forecaster = [{ x: chosenSteps.forecaster, label: 'chosen' }];
  const frozenAt = rows.findLast((row) => row.phase === 'forecaster')?.step;
  const frozen = frozenAt === undefined ? [] : [{ x: frozenAt, label: 'forecaster frozen' }];
  const aucLines = horizons.map((horizon, column) =>
    line(rows, `Horizon ${horizon}`, (row) => row.validationAuc?.[column], column, 'dots'),
  );
  return [
    byStep('Validation AUC', 'of the averaged weights', { lines: aucLines, marks: forecaster }),
    byStep('Training loss', 'of the forecaster', {
      lines: [line(rows, 'Loss', (row) => row.loss, 0)],
      marks: forecaster,
    }),
    byStep('Validation result', 'of the policy, after costs', {
      lines: [line(rows, 'Net', (row) => row.validationNet, 0, 'dots')],
      marks: [{ x: chosenSteps.policy, label: 'chosen' }],
    }),
    byStep('Health', 'of the Q-network; 1 is best', {
      lines: [
        line(rows, 'Health', (row) => row.health, 2),
        line(rows, 'Dead units', (row) => row.deadUnits, 1),
      ],
      marks: frozen,
      yRange: [0, 1.05],
    }),
    byStep('Q-gap', "the best action's value less the second best's", {
      lines: [line(rows, 'Q-gap', (row) => row.qGap, 0)],
      marks: frozen,
    }),
    byStep('TD loss', 'of the Q-network', {
      lines: [line(rows, 'Loss', (row) => row.tdLoss, 0)],
      marks: frozen,
    }),
  ];
}

/** How one trial learned, and what was chosen on validation. */
export function renderTraining(
  model: ModelScore,
  rows: readonly MetricsRow[],
  open: boolean,
  horizons: readonly Horizon[],
): Markup {
  const { seed, chosenSteps } = model;
  const nonFinite = sum(rows.map((row) => row.nonFinite));
  return panel(
    `Training, seed ${seed}`,
    `forecaster from step ${count(chosenSteps.forecaster)}, policy from step ${count(chosenSteps.policy)}`,
    open,
    html`<p class="note">The weights that scored best on the validation rows were kept, and are marked as chosen.
        The metrics hold ${plural(nonFinite, 'non-finite value')}.</p>
      <div class="charts">${charts(model, rows, horizons)}</div>`,
  );
}
