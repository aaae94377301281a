import { poolImportance } from '../evaluate/importance.ts';
import { poolScores } from '../evaluate/pool.ts';
import type { Verdict } from '../evaluate/results.ts';
import { syntheticNote } from '../evaluate/verdict.ts';
import { count, list } from '../format.ts';
import { minMedianMax } from '../stats/describe.ts';
import type { MetricsRow } from '../train/metrics-row.ts';
import { phasesCutShort } from '../train/schedule.ts';
import { FORMAT, type FoldResult, type Manifest, type Summary } from './formats.ts';
import { meanValidation, validationOf } from './validation.ts';

function missingFoldsNote(missing: readonly number[]): string[] {
  if (missing.length === 0) return [];
  const folds = missing.length === 1 ? `fold ${missing[0]} is` : `folds ${list(missing)} are`;
  return [`This is a partial result: ${folds} not finished.`];
}

function cutShortNote(runs: Summary['runs'], steps = 0): string[] {
  const phases = [...new Set(runs.flatMap((run) => run.cutShort))].sort().map((phase) => `the ${phase}`);
  if (phases.length === 0) return [];
  return [
    `Training was cut short: --steps ${count(steps)} stopped ${list(phases)} early, so a new run with more steps may find more.`,
  ];
}

/** Says so if Warpline 0.1, whose rules were wrong in places, had a part in the result. */
function withRulesNote(verdict: Verdict, manifest: Manifest, folds: readonly FoldResult[]): Verdict {
  const rules = 'the corrected rules for snapshots, fills and costs';
  if (folds.some((fold) => fold.format < FORMAT)) {
    const warning =
      'Warpline 0.1 took these figures, and it could report a signal or a profit that is not there. To score the ' +
      `models again under ${rules}, run "warpline train FILES --resume --out FOLDER" with the run's files and folder.`;
    return {
      ...verdict,
      headline: `By the rules of Warpline 0.1: ${verdict.headline}`,
      details: [warning, ...verdict.details],
    };
  }
  if (manifest.startedInFormat === undefined) return verdict;
  const note = `Warpline 0.1 started this run. Its models are scored under ${rules}, which can change the verdict.`;
  return { ...verdict, details: [...verdict.details, note] };
}

/** Sums up the finished folds of a run, given the metrics of each of their trials in turn. */
export function summarize(
  manifest: Manifest,
  folds: readonly FoldResult[],
  metrics: readonly (readonly MetricsRow[])[],
): Summary {
  const { config, data } = manifest;
  // Warpline 0.1 validated by its own rules, and those figures cannot be compared with today's.
  const isValidated = (manifest.startedInFormat ?? manifest.format) === FORMAT;
  const runs = folds.flatMap(({ models, outcomes }, index) =>
    models.map((model, trial) => ({
      ...outcomes[trial],
      cutShort: phasesCutShort(config, outcomes[trial].steps, model.chosenSteps.forecaster),
      validation: isValidated
        ? validationOf(metrics[index * config.trials + trial], model.chosenSteps)
        : null,
      ...model,
    })),
  );
  const firstFold = runs.flatMap(({ fold, validation }) => (fold === 0 && validation ? [validation] : []));
  const finished = new Set(folds.map(({ fold }) => fold));
  const missingFolds = Array.from({ length: config.folds }, (_, fold) => fold).filter(
    (fold) => !finished.has(fold),
  );
  const notes = [
    ...cutShortNote(runs, config.steps),
    ...missingFoldsNote(missingFolds),
    ...syntheticNote(config.data.synthetic),
  ];
  const { verdict, horizons, books } = poolScores(folds, data.books, config, notes);
  return {
    device: [...new Set(runs.map((run) => run.device))].join(', '),
    verdict: withRulesNote(verdict, manifest, folds),
    horizons,
    books,
    validation: firstFold.length > 0 ? meanValidation(firstFold) : null,
    spread: {
      horizons: config.horizons.map((horizon, column) => ({
        horizon,
        auc: minMedianMax(runs.map((run) => run.horizons[column].auc)),
      })),
      net: minMedianMax(runs.map((run) => run.learnedPolicy.net)),
    },
    importance: poolImportance(folds.map((fold) => fold.importance)),
    missingFolds,
    runs,
    folds: folds.map(({ fold, split, ensemble }) => ({ fold, split, ensemble })),
    data,
  };
}
