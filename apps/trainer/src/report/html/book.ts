import type { Config } from '../../config/schema.ts';
import type { EnsembleBook } from '../../evaluate/results.ts';
import {
  amount,
  aucs,
  count,
  decimal,
  duration,
  interval,
  milliseconds,
  percent,
  plural,
  signed,
  UNKNOWN,
} from '../../format.ts';
import type { Curve } from '../../stats/curve.ts';
import type { Sharpe } from '../../stats/performance.ts';
import type { FoldResult } from '../../store/formats.ts';
import { aucScale, signalBadge } from './auc-scale.ts';
import { figure, type Line } from './chart.ts';
import { type Content, html, type Markup, panel, table } from './markup.ts';

/** A bin with fewer rows is mostly noise, and is not drawn. */
const MIN_BIN_ROWS = 20;

function durationCell({ horizon, medianSeconds, secondsRange }: EnsembleBook['horizons'][number]): Markup {
  const range =
    typeof horizon === 'number' && secondsRange !== null && secondsRange.map(duration).join(' to ');
  return html`${duration(medianSeconds)}${range !== false && html`<br><small>${range}</small>`}`;
}

function forecastTable({ horizons }: EnsembleBook): Markup {
  return table(
    [
      'Horizon',
      '',
      'AUC',
      '95% interval',
      'From fill',
      'Logistic',
      '',
      html`Median duration<br><small>5% to 95%</small>`,
      'Mid unchanged',
      'Mean move / cost',
    ],
    horizons.map((score) => [
      score.horizon,
      aucScale(score, horizons),
      decimal(score.auc),
      interval(score.aucInterval),
      decimal(score.fillAuc),
      decimal(score.baselineAuc),
      signalBadge(score),
      durationCell(score),
      percent(score.unchangedShare),
      amount(score.moveOverCost),
    ]),
  );
}

function describeSharpe(sharpe: Sharpe | null): Content {
  if (sharpe === null) return UNKNOWN;
  if (sharpe.basis === 'day') {
    return html`${sharpe.annualised.toFixed(2)} <small>per year of ${sharpe.daysPerYear} trading days, from ${plural(sharpe.days, 'day')}</small>`;
  }
  return html`${decimal(sharpe.ratio)} <small>per decision${sharpe.interval !== null && ` (${interval(sharpe.interval)})`}</small>`;
}

function policyTable({ models }: FoldResult, book: number, fee: Config['fee']): Markup {
  const net = fee === 0 ? 'Net, before fees' : 'Net';
  return table(
    ['Seed', 'Before costs', net, 'Net in bp', 'Drawdown', 'Trades', 'Unfilled', 'Sharpe', 'Break-even fee'],
    models.map(({ seed, books }) => {
      const result = books[book].learnedPolicy;
      return [
        seed,
        signed(result.gross),
        signed(result.net),
        signed(result.netBp),
        amount(result.maxDrawdown),
        count(result.trades),
        count(result.unfilled),
        describeSharpe(result.sharpe),
        amount(result.breakEvenFee),
      ];
    }),
  );
}

function calibrationChart({ horizons }: EnsembleBook): Markup {
  const lines = horizons.map(({ horizon, calibration }, colour): Line => {
    const bins = calibration.filter((bin) => bin.rows >= MIN_BIN_ROWS);
    const [x, y] = [bins.map((bin) => bin.forecast), bins.map((bin) => bin.rose)];
    return { label: `Horizon ${horizon}`, x, y, colour, style: 'dots' };
  });
  return figure('Calibration', 'how often the mid rose, by forecast', {
    xLabel: 'Forecast',
    lines: [...lines, { label: 'Perfect', x: [0, 1], y: [0, 1], colour: 'guide', style: 'dashed' }],
    yRange: [0, 1],
  });
}

function resultCharts({ models, curves }: FoldResult, book: number): Markup[] {
  const lines = (pick: (curve: Curve) => number[], label: string, style?: Line['style']): Line[] =>
    models.map(({ seed }, trial) => {
      const curve = curves[trial][book];
      const name = models.length > 1 ? `${label} ${seed}` : label;
      return { label: name, x: curve.seconds, y: pick(curve), colour: trial, style };
    });
  return [
    figure('Result', 'after costs, and dashed before costs', {
      xLabel: 'Time',
      lines: [...lines((curve) => curve.net, 'Net'), ...lines((curve) => curve.gross, 'Gross', 'dashed')],
    }),
    figure('Drawdown', 'how far the net result is below its peak', {
      xLabel: 'Time',
      lines: lines((curve) => curve.drawdown.map((depth) => -depth), 'Drawdown', 'filled'),
    }),
  ];
}

/** One book's test rows in one fold. */
export function renderBook(
  fold: FoldResult,
  index: number,
  open: boolean,
  { fee, size }: Pick<Config, 'fee' | 'size'>,
): Markup {
  const book = fold.ensemble.books[index];
  const delay = book.feedDelayMs === null ? '' : `feed delay ${milliseconds(book.feedDelayMs)}, `;
  return panel(
    book.name,
    `${plural(book.rows, 'test row')}, tick ${book.tick}, ${delay}AUC ${aucs(book.horizons)}`,
    open,
    html`<h3>Forecast</h3>
      ${forecastTable(book)}
      <h3>Policy <small>in price units, for a position of size ${size}</small></h3>
      ${policyTable(fold, index, fee)}
      <div class="charts">${calibrationChart(book)}${resultCharts(fold, index)}</div>`,
  );
}
