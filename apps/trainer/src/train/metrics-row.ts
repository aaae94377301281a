import type { Config } from '../config/schema.ts';
import { sum } from '../stats/describe.ts';
import type { Phase } from './schedule.ts';
import type { StepValues } from './step-metrics.ts';

const LOSSES = ['direction', 'profitable', 'size', 'returnBin', 'smoothness'] as const;

// The metrics are f32, and further digits would be noise.
const rounded = (value: number): number => Number(value.toPrecision(7));

/** A line of metrics.jsonl. It holds nothing that depends on the clock. */
export interface MetricsRow {
  /** Counted on through both phases, and strictly increasing from row to row. */
  readonly step: number;
  readonly phase: Phase;
  /** The forecaster's weighted loss; absent in the policy phase. */
  readonly loss?: number;
  /** Its parts, by name. */
  readonly losses?: Readonly<Record<string, number>>;
  readonly tdLoss: number;
  readonly qGap: number;
  /** The share of the Q-network's hidden units that are dead. */
  readonly deadUnits: number;
  readonly nonFinite: number;
  readonly health: number;
  /** For each horizon, on steps where the forecaster was scored. */
  readonly validationAuc?: readonly (number | null)[];
  /** In price units, on steps where the policy was scored. */
  readonly validationNet?: number;
}

/** Sums up some steps' figures: the means of losses and gaps, the total not finite, and the last health. */
export function metricsRow(
  config: Config,
  phase: Phase,
  step: number,
  readings: readonly StepValues[],
): MetricsRow {
  const total = (gauge: keyof StepValues): number => sum(readings.map((reading) => reading[gauge]));
  const mean = (gauge: keyof StepValues): number => rounded(total(gauge) / readings.length);
  const forecasts = phase === 'forecaster' && {
    loss: rounded(sum(LOSSES.map(mean))),
    losses: Object.fromEntries(LOSSES.map((loss) => [loss, mean(loss)])),
  };
  return {
    step,
    phase,
    ...forecasts,
    tdLoss: mean('tdLoss'),
    qGap: mean('qGap'),
    deadUnits: rounded(mean('deadUnits') / config.policy.hidden),
    nonFinite: total('nonFiniteValues') + (forecasts ? total('nonFiniteForecasts') : 0),
    health: rounded(readings[readings.length - 1].health),
  };
}
