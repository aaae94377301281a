import { Resource } from '@warpline/cuda-core';
import type { Config } from '../config/schema.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { thinSpans } from '../dataset/spans.ts';
import { RunError } from '../errors.ts';
import { count } from '../format.ts';
import { type Phase, saveModel } from '../model/file.ts';
import { Agent } from './agent.ts';
import { loadCheckpoint, saveCheckpoint } from './checkpoint.ts';
import type { Fold } from './fold.ts';
import { type MetricsRow, metricsRow } from './metrics-row.ts';
import { lastStep, nextScoredStep, overallStep, startingProgress } from './schedule.ts';
import { forecasterStep, policyStep, refillReplay } from './step.ts';
import { KEPT_STEPS } from './step-metrics.ts';
import {
  type Candidate,
  ForecasterValidator,
  PolicyValidator,
  type ValidationResult,
  type Validator,
} from './validators.ts';

const PHASES = {
  forecaster: { step: forecasterStep, Validator: ForecasterValidator, next: 'policy' },
  policy: { step: policyStep, Validator: PolicyValidator, next: 'done' },
} as const;

/** One seed to train. */
export interface TrialRequest {
  /** Every setting, since the model file records them all. */
  readonly config: Config;
  readonly fold: Fold;
  readonly seed: number;
  /** Written at the end, or with the last good weights if training diverges. */
  readonly modelPath: string;
  /**
   * Training goes on from this file if it exists. It is written at the first validation after each
   * `checkpointSeconds`, and on abort.
   */
  readonly checkpointPath: string;
  /** After a resume or a fresh start of the same trial, rows that were given before may come again. */
  onMetrics(rows: readonly MetricsRow[]): Promise<void>;
  /** Awaited before each checkpoint, so that none is ahead of the metrics that are on disk. */
  beforeCheckpoint?(): Promise<void>;
}

/** How a trial went. */
export interface TrialOutcome {
  /** Steps taken in each phase. */
  readonly steps: Readonly<Record<Phase, number>>;
  /** The mean time of a first-phase step, with validation left out. Trials that run side by side share the time. */
  readonly stepMicroseconds: number;
}

/** Training has produced numbers that are not finite. The message says where. */
export class Divergence extends Error {}

/** One fold and seed, from its first step or its checkpoint to its model file. lockstep.ts launches its steps. */
export class Trial extends Resource {
  /** Whether it has written a checkpoint to stop at. */
  isStopped = false;
  progress = startingProgress();
  readonly #agent: Agent;
  #validator: Validator | undefined;
  /** The steps since the last row of metrics, and the rows that are being read. */
  #unread = 0;
  #rows: Promise<MetricsRow>[] = [];
  #validation: Promise<ValidationResult> | undefined;
  #lastCheckpoint = performance.now();

  constructor(
    private readonly snapshots: Snapshots,
    private readonly request: TrialRequest,
  ) {
    super();
    this.#agent = this.own(new Agent(snapshots, request.fold, request.config, request.seed));
  }

  /** Goes back to its checkpoint, if it has one. */
  async resume(): Promise<void> {
    const checkpoint = await loadCheckpoint(this.request.checkpointPath, this.#agent);
    this.progress = checkpoint?.progress ?? this.progress;
    const { phase, bestScore } = this.progress;
    if (!checkpoint?.staleScore || phase === 'done' || bestScore === null) return;
    // Later scores must be compared with one of their own kind.
    using validator = await this.#openValidator('chosen');
    this.progress.bestScore = (await validator.validate()).score;
  }

  /** Prepares for the steps of its present phase. */
  async startPhase(): Promise<void> {
    this.#validator = this.own(await this.#openValidator('live'));
    if (this.progress.steps[this.#phase] === 0) refillReplay(this.#agent);
    this.#endPhaseIfOver();
  }

  /** Enqueues one step, for a graph to record. */
  readonly step = (): void => PHASES[this.#phase].step(this.#agent);

  /** The steps that are left until its weights must be scored. */
  get stepsToScore(): number {
    return nextScoredStep(this.request.config, this.#phase, this.progress) - this.progress.steps[this.#phase];
  }

  /** The most steps that may be launched before it is told of them. */
  get stepsToRow(): number {
    return Math.min(KEPT_STEPS - this.#unread, this.stepsToScore);
  }

  /**
   * Counts steps that have been launched. If they complete a row of metrics, it enqueues the reading of their figures,
   * and any validation that is due. It then returns a promise that resolves once the steps are done.
   */
  launched(steps: number): Promise<unknown> | undefined {
    const completesRow = steps === this.stepsToRow;
    this.progress.steps[this.#phase] += steps;
    this.#unread += steps;
    if (!completesRow) return undefined;
    const row = this.#readRow(this.#unread);
    this.#rows.push(row);
    this.#unread = 0;
    if (this.stepsToScore === 0) this.#validation = this.#validator?.validate();
    // `review` takes the results in order, and throws the first failure.
    this.#validation?.catch(() => {});
    return row.catch(() => {});
  }

  /** Takes in the figures of the steps so far, and keeps the weights if they scored best. No step may be launched meanwhile. */
  async review(signal: AbortSignal): Promise<void> {
    const { request } = this;
    const validation = this.#validation;
    this.#validation = undefined;
    const rows: MetricsRow[] = [];
    for (const row of this.#rows.splice(0)) rows.push(await row);
    if (validation) rows.push({ ...(rows.pop() as MetricsRow), ...this.#judge(await validation) });
    if (rows.length > 0) await request.onMetrics(rows);
    const waited = performance.now() - this.#lastCheckpoint >= 1000 * request.config.checkpointSeconds;
    if (signal.aborted && this.#unread === 0) return this.stop();
    if (validation && waited) await this.#checkpoint();
    this.#endPhaseIfOver();
  }

  /** Writes a checkpoint, and takes no more steps. */
  async stop(): Promise<void> {
    if (!this.isStopped) await this.#checkpoint();
    this.isStopped = true;
  }

  /** Writes the model of a trial that is done. */
  async finish(): Promise<TrialOutcome> {
    const { steps, microseconds } = this.progress;
    await this.#save({ flat: false });
    return { steps, stepMicroseconds: microseconds / steps.forecaster };
  }

  /** Writes the last good model of a trial that has diverged, and gives the error to report. */
  async giveUp(cause: Error): Promise<RunError> {
    await this.#save({ flat: true });
    const step = overallStep(this.#phase, this.progress.steps[this.#phase], this.progress);
    const untrained = this.progress.best.forecaster === 0 ? ', which is still untrained,' : '';
    return new RunError(
      `Training diverged by step ${count(step)}: ${cause.message}.\nThe last good model${untrained} is in ` +
        `${this.request.modelPath}. Lower forecaster.learningRate or policy.learningRate, and train into a new folder.`,
    );
  }

  get #phase(): Phase {
    return this.progress.phase === 'done' ? 'policy' : this.progress.phase;
  }

  #openValidator(weights: Candidate['weights']): Promise<Validator> {
    const { snapshots } = this;
    const { fold, config } = this.request;
    const spans = thinSpans(fold.validationSpans, config.validation.maxRows);
    return PHASES[this.#phase].Validator.open(snapshots, spans, {
      agent: this.#agent,
      weights,
      settings: config,
    });
  }

  async #readRow(steps: number): Promise<MetricsRow> {
    const phase = this.#phase;
    const step = overallStep(phase, this.progress.steps[phase], this.progress);
    const row = metricsRow(
      phase,
      step,
      await this.#agent.metrics.drain(steps),
      this.request.config.policy.hidden,
    );
    if (row.nonFinite > 0) throw new Divergence(`${count(row.nonFinite)} outputs were not finite`);
    if (!Number.isFinite(row.tdLoss + (row.loss ?? 0))) throw new Divergence('a loss was not finite');
    return row;
  }

  #judge({ score, figures }: ValidationResult): Partial<MetricsRow> {
    const { progress } = this;
    if (Number.isNaN(score)) throw new Divergence('its forecasts of validation rows were not finite');
    progress.scored = progress.steps[this.#phase];
    if (progress.bestScore === null || score > progress.bestScore) {
      this.#validator?.keep();
      progress.bestScore = score;
      progress.best[this.#phase] = progress.scored;
    }
    return figures;
  }

  #endPhaseIfOver(): void {
    if (this.progress.scored < lastStep(this.request.config, this.#phase, this.progress)) return;
    this.#validator?.dispose();
    Object.assign(this.progress, { phase: PHASES[this.#phase].next, bestScore: null, scored: 0 });
  }

  async #checkpoint(): Promise<void> {
    await this.request.beforeCheckpoint?.();
    await saveCheckpoint(this.request.checkpointPath, this.#agent, this.progress);
    this.#lastCheckpoint = performance.now();
  }

  #save({ flat }: { flat: boolean }): Promise<void> {
    const { snapshots, request, progress } = this;
    const { forecaster, policy } = progress.best;
    return saveModel(request.modelPath, this.#agent.chosen, {
      config: request.config,
      userFeatures: snapshots.featureSet.samples,
      fold: request.fold.index,
      seed: request.seed,
      split: request.fold.split,
      fingerprint: snapshots.survey.fingerprint,
      // Until the policy phase has chosen, the policy is the one that learned beside the chosen forecaster.
      chosenSteps: { forecaster, policy: policy > 0 ? overallStep('policy', policy, progress) : forecaster },
      flat,
    });
  }
}
