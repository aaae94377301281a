import type { Phase } from '../model/file.ts';
import { sum } from '../stats/describe.ts';
import type { RecentSteps, StepValues } from './step-metrics.ts';

const LOSSES = ['direction', 'profitable', 'size', 'returnBin', 'side', 'smoothness'] as const;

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
  /** On steps where the policy was scored: in price units, or in basis points for several books. */
  readonly validationNet?: number;
}

function forecasterLosses(means: readonly number[]): Pick<MetricsRow, 'loss' | 'losses'> {
  const losses: Record<string, number> = {};
  for (const [at, name] of LOSSES.entries()) losses[name] = means[at];
  return { loss: rounded(sum(means)), losses };
}

/** Sums up some steps' figures: the means of losses and gaps, the total not finite, and the last health. */
export function metricsRow(
  phase: Phase,
  step: number,
  recent: RecentSteps,
  { count, ago }: { count: number; ago: number },
  policyUnits: number,
): MetricsRow {
  const totals = recent(count, ago);
  const mean = (name: keyof StepValues): number => rounded(totals[name] / count);
  const forecasts = phase === 'forecaster' && forecasterLosses(LOSSES.map(mean));
  return {
    step,
    phase,
    ...forecasts,
    tdLoss: mean('tdLoss'),
    qGap: mean('qGap'),
    deadUnits: rounded(mean('deadUnits') / policyUnits),
    nonFinite: totals.nonFiniteValues + (forecasts ? totals.nonFiniteForecasts : 0),
    health: rounded(recent(1, ago).health),
  };
}
