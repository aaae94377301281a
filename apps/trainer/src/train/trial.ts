import { DeviceFault, type Graph } from '@warpline/cuda-core';
import type { Config } from '../config/schema.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { findSpans, thinSpans } from '../dataset/spans.ts';
import { RunError } from '../errors.ts';
import { count } from '../format.ts';
import { type Phase, saveModel } from '../model/file.ts';
import { Agent } from './agent.ts';
import { loadCheckpoint, saveCheckpoint } from './checkpoint.ts';
import type { Fold } from './fold.ts';
import { type MetricsRow, metricsRow } from './metrics-row.ts';
import { lastStep, nextScoredStep, overallStep, startingProgress, type TrialProgress } from './schedule.ts';
import { forecasterStep, policyStep, refillReplay } from './step.ts';
import { KEPT_STEPS } from './step-metrics.ts';
import { type Candidate, ForecasterValidator, PolicyValidator, type Validator } from './validators.ts';

const PHASES = {
  forecaster: { step: forecasterStep, Validator: ForecasterValidator, next: 'policy' },
  policy: { step: policyStep, Validator: PolicyValidator, next: 'done' },
} as const;

/** One seed to train. */
export interface TrialRequest {
  /** Every setting, since the model file records them all. */
  readonly config: Config;
  readonly seed: number;
  /** Written at the end, or with the last good weights before a divergence throws a `RunError`. */
  readonly modelPath: string;
  /**
   * Training goes on from this file if it exists. It is written at the first validation after each
   * `checkpointSeconds`, and on abort.
   */
  readonly checkpointPath: string;
  /** On abort, training writes a checkpoint and throws the signal's reason. */
  readonly signal: AbortSignal;
  /** Awaited before any checkpoint that follows these rows. After a resume, rows past the checkpoint come again. */
  onMetrics(rows: readonly MetricsRow[]): Promise<void>;
}

/** How a trial went. */
export interface TrialOutcome {
  /** Steps taken in each phase. */
  readonly steps: Readonly<Record<Phase, number>>;
  /** The mean time of a first-phase step, with validation left out. */
  readonly stepMicroseconds: number;
}

/** Training has produced numbers that are not finite. The message says where. */
class Divergence extends Error {}

/** One fold and seed, from its first step or its checkpoint to its model file. */
class Trial {
  #lastCheckpoint = performance.now();

  constructor(
    private readonly snapshots: Snapshots,
    private readonly fold: Fold,
    private readonly agent: Agent,
    private readonly request: TrialRequest,
    private readonly progress: TrialProgress,
  ) {}

  /** Scores the best weights so far again, so that later scores are compared with one of their own kind. */
  async rescoreBest(): Promise<void> {
    const { progress } = this;
    if (progress.phase === 'done' || progress.bestScore === null) return;
    using validator = this.#validator(progress.phase, 'chosen');
    progress.bestScore = (await validator.validate()).score;
  }

  async run(): Promise<TrialOutcome> {
    const { progress } = this;
    while (progress.phase !== 'done') {
      try {
        await this.#runPhase(progress.phase);
      } catch (error) {
        if (error instanceof Divergence || error instanceof DeviceFault)
          await this.#stopDiverged(progress.phase, error);
        throw error;
      }
      Object.assign(progress, { phase: PHASES[progress.phase].next, bestScore: null, scored: 0 });
    }
    await this.#save({ flat: false });
    return { steps: progress.steps, stepMicroseconds: progress.microseconds / progress.steps.forecaster };
  }

  #validator(phase: Phase, candidate: Candidate): Validator {
    const { snapshots, fold, agent, request } = this;
    const spans = thinSpans(findSpans(snapshots, fold.split.validation), request.config.validation.maxRows);
    return new PHASES[phase].Validator(snapshots, spans, agent, request.config, candidate);
  }

  async #runPhase(phase: Phase): Promise<void> {
    const { agent, request, progress } = this;
    const { config } = request;
    using validator = this.#validator(phase, 'live');
    using graph = agent.device.capture(() => PHASES[phase].step(agent));
    if (progress.steps[phase] === 0) refillReplay(agent);
    while (progress.scored < lastStep(config, phase, progress)) {
      const due = nextScoredStep(config, phase, progress);
      const row = await this.#launch(phase, graph, Math.min(KEPT_STEPS, due - progress.steps[phase]));
      const isDue = progress.steps[phase] === due;
      await request.onMetrics([isDue ? { ...row, ...(await this.#validate(phase, validator)) } : row]);
      const waited = performance.now() - this.#lastCheckpoint >= 1000 * config.checkpointSeconds;
      const { aborted } = request.signal;
      if (aborted || (isDue && waited)) await this.#checkpoint();
      if (aborted) throw request.signal.reason;
    }
  }

  /** Takes some steps. Nothing but their figures comes back to the host. */
  async #launch(phase: Phase, graph: Graph, steps: number): Promise<MetricsRow> {
    const { agent, progress } = this;
    using start = agent.device.record();
    graph.launch(steps);
    using end = agent.device.record();
    progress.steps[phase] += steps;
    const readings = await agent.metrics.drain(steps);
    if (phase === 'forecaster') progress.microseconds += end.microsecondsSince(start);
    const step = overallStep(phase, progress.steps[phase], progress);
    const row = metricsRow(phase, step, readings, this.request.config.policy.hidden);
    if (row.nonFinite > 0) throw new Divergence(`${count(row.nonFinite)} outputs were not finite`);
    if (!Number.isFinite(row.tdLoss + (row.loss ?? 0))) throw new Divergence('a loss was not finite');
    return row;
  }

  async #validate(phase: Phase, validator: Validator): Promise<Partial<MetricsRow>> {
    const { progress } = this;
    const { score, figures } = await validator.validate();
    if (Number.isNaN(score)) throw new Divergence('its forecasts of validation rows were not finite');
    progress.scored = progress.steps[phase];
    if (progress.bestScore === null || score > progress.bestScore) {
      validator.keep();
      progress.bestScore = score;
      progress.best[phase] = progress.scored;
    }
    return figures;
  }

  async #checkpoint(): Promise<void> {
    await saveCheckpoint(this.request.checkpointPath, this.agent, this.progress);
    this.#lastCheckpoint = performance.now();
  }

  #save({ flat }: { flat: boolean }): Promise<void> {
    const { snapshots, request, progress } = this;
    const { forecaster, policy } = progress.best;
    return saveModel(request.modelPath, this.agent.chosen, {
      config: request.config,
      userFeatures: snapshots.featureSet.samples,
      fold: this.fold.index,
      seed: request.seed,
      split: this.fold.split,
      fingerprint: snapshots.survey.fingerprint,
      // Until the policy phase has chosen, the policy is the one that learned beside the chosen forecaster.
      chosenSteps: { forecaster, policy: policy > 0 ? overallStep('policy', policy, progress) : forecaster },
      flat,
    });
  }

  async #stopDiverged(phase: Phase, cause: Error): Promise<never> {
    await this.#save({ flat: true });
    const step = overallStep(phase, this.progress.steps[phase], this.progress);
    const untrained = this.progress.best.forecaster === 0 ? ', which is still untrained,' : '';
    throw new RunError(
      `Training diverged by step ${count(step)}: ${cause.message}.\nThe last good model${untrained} is in ` +
        `${this.request.modelPath}. Lower forecaster.learningRate or policy.learningRate, and train into a new folder.`,
    );
  }
}

/** Trains one seed of a fold, and writes its model. */
export async function trainTrial(
  snapshots: Snapshots,
  fold: Fold,
  request: TrialRequest,
): Promise<TrialOutcome> {
  using agent = new Agent(snapshots, fold, request.config, request.seed);
  const checkpoint = await loadCheckpoint(request.checkpointPath, agent);
  const trial = new Trial(snapshots, fold, agent, request, checkpoint?.progress ?? startingProgress());
  if (checkpoint?.staleScore) await trial.rescoreBest();
  return await trial.run();
}
