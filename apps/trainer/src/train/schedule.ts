import type { Config } from '../config/schema.ts';
import type { Phase } from '../model/file.ts';

type ScheduleSettings = Pick<Config, 'steps' | 'validation' | 'policy'>;

/** What decides when a trial is scored, and when it ends. */
export interface Schedule extends ScheduleSettings {
  /** The wait for a better forecaster grows with its best step, but not past this. */
  readonly longestWait: number;
}

/**
 * The schedule for some training rows. Once a forecaster has learned all that they hold, its scores differ only by noise,
 * and each lucky one would double its training if the wait had no limit.
 */
export function scheduleFor(settings: ScheduleSettings & Pick<Config, 'forecaster'>, rows: number): Schedule {
  const { steps, validation, policy, forecaster } = settings;
  const longestWait = Math.ceil((validation.patienceEpochs * rows) / (forecaster.batch * forecaster.window));
  return { steps, validation, policy, longestWait };
}

/** How far a trial has come. With the agent's tensors, it is all that a checkpoint holds. */
export interface TrialProgress {
  phase: Phase | 'done';
  /** Steps taken in each phase. */
  readonly steps: Record<Phase, number>;
  /** The step of each phase that scored best. */
  readonly best: Record<Phase, number>;
  /** The present phase's best score, and its last step that was scored. */
  bestScore: number | null;
  scored: number;
  /** The device's time on the first phase's steps. */
  microseconds: number;
}

/** A trial that has taken no step. */
export function startingProgress(): TrialProgress {
  return {
    phase: 'forecaster',
    steps: { forecaster: 0, policy: 0 },
    best: { forecaster: 0, policy: 0 },
    bestScore: null,
    scored: 0,
    microseconds: 0,
  };
}

/** The step at which a phase would end with no cap on its steps, unless it scores better before then. */
function plannedLastStep(
  settings: Schedule,
  phase: Phase,
  forecasterSteps: number,
  bestStep: number,
): number {
  return phase === 'forecaster'
    ? bestStep + Math.max(settings.validation.patience, Math.min(bestStep, settings.longestWait))
    : Math.max(settings.policy.minSteps, forecasterSteps);
}

/** The step at which a phase ends, unless it scores better before then. */
export function lastStep(settings: Schedule, phase: Phase, { steps, best }: TrialProgress): number {
  const planned = plannedLastStep(settings, phase, steps.forecaster, best.forecaster);
  return Math.min(planned, settings.steps ?? Number.POSITIVE_INFINITY);
}

/** The phases of a finished trial that the `steps` setting stopped early, given its forecaster's best step. */
export function phasesCutShort(
  settings: ScheduleSettings,
  steps: Readonly<Record<Phase, number>>,
  bestStep: number,
): Phase[] {
  const phases: Phase[] = ['forecaster', 'policy'];
  const schedule = { ...settings, longestWait: Number.POSITIVE_INFINITY };
  return phases.filter(
    (phase) =>
      steps[phase] === settings.steps &&
      steps[phase] < plannedLastStep(schedule, phase, steps.forecaster, bestStep),
  );
}

/** The next step of a phase to be scored. Its last always is. */
export function nextScoredStep(settings: Schedule, phase: Phase, progress: TrialProgress): number {
  const { every, growth } = settings.validation;
  const { scored } = progress;
  const gap =
    phase === 'forecaster' ? Math.max(every, Math.floor(growth * scored)) : settings.policy.validateEvery;
  return Math.min(scored + gap, lastStep(settings, phase, progress));
}

/** A phase's step as the metrics number it: on through both phases. */
export function overallStep(phase: Phase, step: number, { steps }: TrialProgress): number {
  return phase === 'policy' ? steps.forecaster + step : step;
}
