import type { Config } from '../config/schema.ts';

/** The forecaster learns first, beside a Q-network; then it is frozen and the policy learns alone. */
export type Phase = 'forecaster' | 'policy';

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

/** The step at which a phase ends, unless it scores better before then. */
export function lastStep(config: Config, phase: Phase, { steps, best }: TrialProgress): number {
  const uncapped =
    phase === 'forecaster'
      ? best.forecaster + Math.max(config.validation.patience, best.forecaster)
      : Math.max(config.policy.minSteps, steps.forecaster);
  return Math.min(uncapped, config.steps ?? Number.POSITIVE_INFINITY);
}

/** The next step of a phase to be scored. Its last always is. */
export function nextScoredStep(config: Config, phase: Phase, progress: TrialProgress): number {
  const { every, growth } = config.validation;
  const { scored } = progress;
  const gap =
    phase === 'forecaster' ? Math.max(every, Math.floor(growth * scored)) : config.policy.validateEvery;
  return Math.min(scored + gap, lastStep(config, phase, progress));
}

/** A phase's step as the metrics number it: on through both phases. */
export function overallStep(phase: Phase, step: number, { steps }: TrialProgress): number {
  return phase === 'policy' ? steps.forecaster + step : step;
}
