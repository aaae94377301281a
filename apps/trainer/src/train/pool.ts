// Keeps a GPU busy with many trials. They run in groups, whose launches take turns, so the device works on one group while
// the host looks at another's figures. Trials differ widely in length, and groups that have shrunk are merged.
import { type Device, DeviceFault } from '@warpline/cuda-core';
import type { Config } from '../config/schema.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import type { RunError } from '../errors.ts';
import { Lockstep, MAX_IN_LOCKSTEP } from './lockstep.ts';
import { modelBytes, scoringBytes } from './memory.ts';
import { Divergence, Trial, type TrialOutcome, type TrialRequest } from './trial.ts';
import { SharedValidators } from './validation.ts';

/** The most trials that are under way at once on a GPU. A CPU gains nothing from more than one. */
export const maxTrialsAtOnce = ({ kind }: Device): number => (kind === 'cpu' ? 1 : 40);

/** How a trial ended: with its model, or with the error that tells of its divergence. */
export type TrialResult = TrialOutcome | RunError;

/** A trial that has not begun. */
export interface TrialJob {
  readonly config: Config;
  /** The rows that it trains on. More rows tend to take more steps, so those trials start first. */
  readonly rows: number;
  /** Called when its turn comes, and again if it has to start afresh. */
  start(): Promise<TrialRequest>;
}

/** As many as fit in the memory that scoring leaves. */
function trialsAtOnce({ device, survey }: Snapshots, jobs: readonly TrialJob[]): number {
  const most = (bytesOf: (config: Config) => number): number =>
    jobs.reduce((bytes, { config }) => Math.max(bytes, bytesOf(config)), 1);
  const free = device.memory().free - most((config) => scoringBytes(survey, config, 'train'));
  const fitting = Math.floor(free / most((config) => modelBytes(config, 'train', device))) - 1;
  return Math.min(Math.max(fitting, 1), maxTrialsAtOnce(device));
}

const isNumerical = (error: unknown): error is Error =>
  error instanceof Divergence || error instanceof DeviceFault;

class Pool<Job extends TrialJob> {
  readonly #waiting: Job[];
  readonly #live = new Map<Trial, Job>();
  /** The trials of each group that is running. A group takes in any that were added before its next launch. */
  readonly #groups = new Set<Trial[]>();
  readonly #tasks = new Set<Promise<void>>();
  readonly #ended: [Job, TrialResult][] = [];
  readonly #validators = new SharedValidators();
  /** Trials that have ended and still hold their memory. */
  readonly #retired: Trial[] = [];
  #hasStarted = false;
  /** The first failure, which stops all groups. */
  #failure: { error: unknown } | undefined;

  constructor(
    private readonly snapshots: Snapshots,
    jobs: readonly Job[],
    private readonly signal: AbortSignal,
    private atOnce: number,
  ) {
    this.#waiting = [...jobs].sort((a, b) => b.rows - a.rows);
  }

  async *results(): AsyncGenerator<[Job, TrialResult]> {
    try {
      while (this.#waiting.length + this.#live.size + this.#ended.length > 0) {
        if (this.#ended.length > 0) yield* this.#ended.splice(0);
        else if (this.#failure) await this.#recover(this.#failure.error);
        else if (this.#hasRoom) await this.#spawn(this.#admit());
        else if (this.#tasks.size > 0) await Promise.race(this.#tasks);
        else throw this.signal.reason;
      }
    } finally {
      this.#failure ??= { error: undefined };
      await this.#settle();
      this.#clear();
    }
  }

  /** Whether another group can start. One always may at first, so that even an aborted call makes progress. */
  get #hasRoom(): boolean {
    const wanted = Math.min(MAX_IN_LOCKSTEP, this.atOnce, this.#waiting.length);
    const isStopping = this.signal.aborted && this.#hasStarted;
    return wanted > 0 && this.#live.size + wanted <= this.atOnce && !isStopping;
  }

  #spawn(work: Promise<void>): Promise<void> {
    const task: Promise<void> = work
      .catch((error) => {
        this.#failure ??= { error };
      })
      .finally(() => this.#tasks.delete(task));
    this.#tasks.add(task);
    return task;
  }

  async #admit(): Promise<void> {
    const group: Trial[] = [];
    this.#hasStarted = true;
    while (group.length < Math.min(MAX_IN_LOCKSTEP, this.atOnce) && this.#waiting.length > 0) {
      const trial = new Trial(this.snapshots, await this.#waiting[0].start(), this.#validators);
      this.#live.set(trial, this.#waiting.shift() as Job);
      group.push(trial);
      await trial.start();
    }
    this.#spawn(this.#run(group));
  }

  async #run(group: Trial[]): Promise<void> {
    this.#groups.add(group);
    try {
      while (this.#release(group) > 0 && !this.#failure) {
        const size = group.length;
        using lockstep = new Lockstep(this.snapshots.device, [...group]);
        do await lockstep.advance(this.signal);
        while (lockstep.isCurrent && group.length === size && !this.#failure && !this.#hostFor(group));
        await lockstep.finish();
        this.#release(group);
        this.#hostFor(group)?.push(...group.splice(0));
      }
    } finally {
      this.#groups.delete(group);
    }
  }

  /** Another group with room for all of a group's trials. */
  #hostFor(group: Trial[]): Trial[] | undefined {
    return [...this.#groups].find(
      (other) => other !== group && other.length + group.length <= MAX_IN_LOCKSTEP,
    );
  }

  /** Takes the trials that are done or stopped out of a group, and gives the number left. */
  #release(group: Trial[]): number {
    for (const trial of group.splice(0)) {
      if (trial.progress.phase === 'done')
        this.#spawn(trial.finish().then((outcome) => this.#end(trial, outcome)));
      else if (!trial.isStopped) group.push(trial);
    }
    return group.length;
  }

  #end(trial: Trial, result: TrialResult): void {
    this.#ended.push([this.#live.get(trial) as Job, result]);
    this.#live.delete(trial);
    // Freeing memory holds up the GPU, so it waits until the end unless another trial needs the room.
    if (this.#waiting.length > 0) trial.dispose();
    else this.#retired.push(trial);
  }

  async #settle(): Promise<void> {
    while (this.#tasks.size > 0) await Promise.all(this.#tasks);
  }

  #clear(): void {
    for (const trial of [...this.#retired.splice(0), ...this.#live.keys()]) trial.dispose();
    this.#live.clear();
  }

  /**
   * Ends the trials that have diverged. A fault is thrown at whichever read comes next, so the others may have lost
   * figures, and they start again. If none shows signs of it, they go one at a time until the fault comes back.
   */
  async #recover(error: unknown): Promise<void> {
    if (!isNumerical(error)) throw error;
    await this.#settle();
    await this.snapshots.device.synchronize().catch((later) => {
      if (!isNumerical(later)) throw later;
    });
    const suspects = [...this.#live.keys()];
    for (const trial of suspects) {
      const cause = (await trial.findDivergence()) ?? (this.atOnce === 1 ? error : undefined);
      if (cause) this.#end(trial, await trial.giveUp(cause));
    }
    if (this.#live.size === suspects.length) {
      if (this.atOnce === 1) throw error;
      this.atOnce = 1;
    }
    this.#waiting.unshift(...this.#live.values());
    this.#clear();
    this.#failure = undefined;
  }
}

/**
 * Trains trials and writes their models, and yields each as it ends. The rest go on while the caller works. On abort, it
 * writes a checkpoint of each that is under way, and throws the signal's reason.
 */
export function trainTrials<Job extends TrialJob>(
  snapshots: Snapshots,
  jobs: readonly Job[],
  signal: AbortSignal,
  atOnce: number = trialsAtOnce(snapshots, jobs),
): AsyncGenerator<[Job, TrialResult]> {
  return new Pool(snapshots, jobs, signal, atOnce).results();
}
