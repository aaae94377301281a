import { type Graph, Resource } from '@warpline/cuda-core';
import type { Config } from '../config/schema.ts';
import { validatorKey } from '../config/sharing.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { rowsIn, thinSpans } from '../dataset/spans.ts';
import { RunError } from '../errors.ts';
import { count } from '../format.ts';
import { type Phase, saveModel } from '../model/file.ts';
import { Agent } from './agent.ts';
import { loadCheckpoint, saveCheckpoint } from './checkpoint.ts';
import type { Fold } from './fold.ts';
import { type MetricsRow, metricsRow } from './metrics-row.ts';
import {
  lastStep,
  nextScoredStep,
  overallStep,
  type Schedule,
  scheduleFor,
  startingProgress,
} from './schedule.ts';
import { forecasterStep, policyStep, refillReplay } from './step.ts';
import { KEPT_STEPS } from './step-metrics.ts';
import { type Lease, type SharedValidators, Validation } from './validation.ts';
import { ForecasterValidator, PolicyValidator, type ValidationResult } from './validators.ts';

const PHASES = {
  forecaster: { step: forecasterStep, Validator: ForecasterValidator, next: 'policy' },
  policy: { step: policyStep, Validator: PolicyValidator, next: 'done' },
} as const;

/** The most steps that one row of metrics sums up. */
const ROW_STEPS = 25;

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

/** One fold and seed, from its first step or its checkpoint to its model file. A `Lockstep` launches its steps. */
export class Trial extends Resource {
  /** Whether it has written a checkpoint to stop at. */
  isStopped = false;
  progress = startingProgress();
  readonly #agent: Agent;
  readonly #schedule: Schedule;
  #step: Graph | undefined;
  #validation: Validation | undefined;
  /** Empty while its scaling is the fold's. A checkpoint brings its own. */
  #scalingKey = '';
  /** The steps whose figures have not been asked for, and what has been asked for and not reviewed. Steps go on meanwhile. */
  #unread = 0;
  #reading: { rows: Promise<MetricsRow[]>; validation?: Promise<ValidationResult> } | undefined;
  #divergence: Divergence | undefined;
  #lastCheckpoint = performance.now();

  constructor(
    private readonly snapshots: Snapshots,
    private readonly request: TrialRequest,
    private readonly validators: SharedValidators,
  ) {
    super();
    this.#agent = this.own(new Agent(snapshots, request.fold, request.config, request.seed));
    this.#schedule = scheduleFor(request.config, rowsIn(request.fold.spans));
  }

  /** Prepares for its first step, or for the one after its checkpoint. */
  async start(): Promise<void> {
    const checkpoint = await loadCheckpoint(this.request.checkpointPath, this.#agent);
    this.progress = checkpoint?.progress ?? this.progress;
    if (checkpoint) this.#scalingKey = this.#agent.chosen.scalingKey();
    const { phase, bestScore } = this.progress;
    if (checkpoint?.staleScore && phase !== 'done' && bestScore !== null) {
      // Later scores must be compared with one of their own kind.
      using lease = await this.#leaseValidator();
      lease.validator.load(this.#agent.chosen);
      this.progress.bestScore = (await lease.validator.validate()).score;
    }
    await this.#enterPhase();
  }

  /** One step of its phase, for the graph of its group to embed. */
  get step(): Graph {
    return this.#step as Graph;
  }

  /**
   * The most steps that may be launched before it is told of them. A review can only raise this. After an abort, it stops at
   * its next row of metrics.
   */
  stepsAllowed(isAborted: boolean): number {
    return Math.min(
      this.#stepsToScore,
      isAborted ? ROW_STEPS - (this.#unread % ROW_STEPS) : KEPT_STEPS - this.#unread,
    );
  }

  /**
   * Counts steps that have been launched. If they were all that it allowed, it enqueues the reading of their figures and
   * any validation that is due. The last such reading must have been reviewed by then.
   */
  launched(steps: number, isAborted: boolean): void {
    const isDue = steps === this.stepsAllowed(isAborted);
    this.progress.steps[this.#phase] += steps;
    this.#unread += steps;
    if (!isDue) return;
    const rows = this.#readRows(this.#unread);
    const validation = this.#stepsToScore === 0 ? this.#validation?.validate() : undefined;
    if (validation) this.progress.scored = this.progress.steps[this.#phase];
    this.#unread = 0;
    this.#reading = { rows, validation };
    // `review` takes the results in order, and throws the first failure.
    for (const result of [rows, validation]) result?.catch(() => {});
  }

  /** Takes in the figures that were last read, and keeps the weights of that time if they scored best. */
  async review(): Promise<void> {
    const reading = this.#reading;
    if (!reading) return;
    this.#reading = undefined;
    const rows = await reading.rows;
    if (reading.validation)
      rows.push({ ...(rows.pop() as MetricsRow), ...this.#judge(await reading.validation) });
    await this.request.onMetrics(rows);
  }

  /** Whether the figures of its latest step have been asked for. */
  get isAtReading(): boolean {
    return this.#reading !== undefined && this.#unread === 0;
  }

  /** At a reading, whether it needs a pause: to stop, to write a checkpoint, or because its phase may be over. */
  needsPause(signal: AbortSignal): boolean {
    return signal.aborted || this.#isCheckpointDue || this.#isPhaseOver;
  }

  /** Does those things, once its latest step has been reviewed. No step may be launched meanwhile. */
  async pause(signal: AbortSignal): Promise<void> {
    this.isStopped = signal.aborted;
    if (this.isStopped || this.#isCheckpointDue) await this.#checkpoint();
    if (!this.isStopped && this.#isPhaseOver) await this.#enterPhase();
  }

  /** What shows that it has diverged, if anything does. */
  async findDivergence(): Promise<Error | undefined> {
    await this.review().catch(() => {});
    await this.#readRows(1).catch(() => {});
    return this.#divergence;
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

  #leaseValidator(): Promise<Lease> {
    const { fold, config } = this.request;
    return this.validators.lease([this.#phase, fold, validatorKey(config), this.#scalingKey], () => {
      const spans = thinSpans(fold.validationSpans, config.validation.maxRows);
      return PHASES[this.#phase].Validator.open(this.snapshots, spans, this.#agent.chosen, config);
    });
  }

  get #stepsToScore(): number {
    return nextScoredStep(this.#schedule, this.#phase, this.progress) - this.progress.steps[this.#phase];
  }

  get #isCheckpointDue(): boolean {
    const isScored = this.progress.scored === this.progress.steps[this.#phase];
    return (
      isScored && performance.now() - this.#lastCheckpoint >= 1000 * this.request.config.checkpointSeconds
    );
  }

  get #isPhaseOver(): boolean {
    return this.progress.scored >= lastStep(this.#schedule, this.#phase, this.progress);
  }

  /** Moves on from a phase that is over, and prepares for the steps of the next. */
  async #enterPhase(): Promise<void> {
    const { progress } = this;
    this.#validation?.dispose();
    this.#step?.dispose();
    if (this.#isPhaseOver)
      Object.assign(progress, { phase: PHASES[this.#phase].next, bestScore: null, scored: 0 });
    if (progress.phase === 'done') return;
    this.#validation = this.own(new Validation(await this.#leaseValidator(), this.#agent, progress.phase));
    if (progress.steps[progress.phase] === 0) refillReplay(this.#agent);
    this.#step = this.own(this.#agent.device.capture(() => PHASES[this.#phase].step(this.#agent)));
  }

  #diverge(sign: string): never {
    this.#divergence ??= new Divergence(sign);
    throw this.#divergence;
  }

  async #readRows(steps: number): Promise<MetricsRow[]> {
    const phase = this.#phase;
    const last = overallStep(phase, this.progress.steps[phase], this.progress);
    const recent = await this.#agent.metrics.read();
    return Array.from({ length: Math.ceil(steps / ROW_STEPS) }, (_, index) => {
      const left = steps - index * ROW_STEPS;
      const part = { count: Math.min(left, ROW_STEPS), ago: Math.max(0, left - ROW_STEPS) };
      const row = metricsRow(phase, last - part.ago, recent, part, this.request.config.policy.hidden);
      if (row.nonFinite > 0) this.#diverge(`${count(row.nonFinite)} outputs were not finite`);
      if (!Number.isFinite(row.tdLoss + (row.loss ?? 0))) this.#diverge('a loss was not finite');
      return row;
    });
  }

  #judge({ score, figures }: ValidationResult): Partial<MetricsRow> {
    const { progress } = this;
    if (Number.isNaN(score)) this.#diverge('its forecasts of validation rows were not finite');
    if (progress.bestScore === null || score > progress.bestScore) {
      this.#validation?.keep();
      progress.bestScore = score;
      progress.best[this.#phase] = progress.scored;
    }
    return figures;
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
