// How the weights that training kept did on the validation rows.
import type { ModelInfo } from '../model/file.ts';
import { mean } from '../stats/describe.ts';
import type { MetricsRow } from '../train/metrics-row.ts';
import type { ValidationScore } from './formats.ts';

/** A finished trial's figures, which its metrics hold at the chosen steps. */
export function validationOf(
  rows: readonly MetricsRow[],
  chosenSteps: ModelInfo['chosenSteps'],
): ValidationScore {
  const rowAt = (step: number): MetricsRow | undefined => rows.find((row) => row.step === step);
  return scoreOf(
    rowAt(chosenSteps.forecaster)?.validationAuc ?? [],
    rowAt(chosenSteps.policy)?.validationNet ?? null,
  );
}

function meanOfKnown(values: readonly (number | null)[]): number | null {
  const known = values.filter((value) => value !== null);
  return known.length > 0 ? mean(known) : null;
}

function scoreOf(aucs: ValidationScore['aucs'], net: number | null): ValidationScore {
  return { aucs, meanAuc: meanOfKnown(aucs), net };
}

/** The mean of some trials' figures. */
export function meanValidation(trials: readonly ValidationScore[]): ValidationScore {
  return scoreOf(
    trials[0].aucs.map((_, column) => meanOfKnown(trials.map(({ aucs }) => aucs[column]))),
    meanOfKnown(trials.map(({ net }) => net)),
  );
}
