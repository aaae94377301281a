// One step leaves much of a GPU unused, so a graph holds a step of each of several trials, in branches of their own. No
// trial reads another's tensors, so each gets the bits that it would get alone.
import { type Device, type DeviceEvent, type Graph, Resource } from '@warpline/cuda-core';
import type { Trial } from './trial.ts';

/** More trials in one graph gain nothing. */
export const MAX_IN_LOCKSTEP = 10;
/** This many fill the GPU without forks of their own, which only make the graph slower to launch. */
const MIN_WITHOUT_FORKS = 7;

/** Like `Promise.all`, but it waits for all even if one fails, since they use what its caller will dispose of. */
export async function everyOne<Value>(promises: readonly Promise<Value>[]): Promise<Value[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}

/** Where a launch starts and ends on the device. */
interface Timing {
  readonly start: DeviceEvent;
  readonly end: DeviceEvent;
}

/** Trials that take their steps together, each in the phase that it was in when this was made. */
export class Lockstep extends Resource {
  readonly #graph: Graph;
  readonly #phases: string[];
  /** The launches whose time has not been counted, oldest first. */
  readonly #timings: Timing[] = [];

  constructor(
    private readonly device: Device,
    private readonly trials: readonly Trial[],
  ) {
    super();
    const forks = trials.length < MIN_WITHOUT_FORKS;
    const branches = trials.map((trial) => () => trial.step.embed({ forks }));
    this.#graph = this.own(device.capture(() => device.fork(...branches)));
    this.#phases = trials.map(({ progress }) => progress.phase);
  }

  /** Whether the graph still holds the next step of each. */
  get isCurrent(): boolean {
    return this.trials.every(
      ({ progress, isStopped }, at) => !isStopped && progress.phase === this.#phases[at],
    );
  }

  /**
   * Launches steps until one of the trials must be looked at. Its figures are reviewed when its next ones are due, so the
   * device has steps to take while the host works. Nothing but the figures comes back to the host.
   */
  async advance(signal: AbortSignal): Promise<void> {
    const { device, trials } = this;
    const { aborted } = signal;
    const steps = Math.min(...trials.map((trial) => trial.stepsAllowed(aborted)));
    const start = this.#phases.includes('forecaster') ? device.record() : undefined;
    this.#graph.launch(steps);
    if (start) this.#timings.push({ start, end: device.record() });
    const due = trials.filter((trial) => trial.stepsAllowed(aborted) === steps);
    await everyOne(due.map((trial) => trial.review()));
    for (const trial of trials) trial.launched(steps, aborted);
    this.#countTime();

    // A CPU is no quicker for running ahead of a lone trial, and would take twice as long to stop.
    const runsAhead = device.kind !== 'cpu' || trials.length > 1;
    const pausing = due.filter((trial) => trial.isAtReading && (!runsAhead || trial.needsPause(signal)));
    if (pausing.length === 0) return;
    await everyOne(pausing.map((trial) => trial.review()));
    this.#countTime();
    await everyOne(pausing.map((trial) => trial.pause(signal)));
  }

  /** Waits until the time of every launch is counted. */
  async finish(): Promise<void> {
    await this.#timings.at(-1)?.end.wait();
    this.#countTime();
  }

  override dispose(): void {
    for (const { start, end } of this.#timings.splice(0)) for (const event of [start, end]) event.dispose();
    super.dispose();
  }

  /** Shares out the time of the launches that are done. */
  #countTime(): void {
    while (this.#timings[0]?.end.reached) {
      using start = this.#timings[0].start;
      using end = this.#timings[0].end;
      this.#timings.shift();
      const share = end.microsecondsSince(start) / this.trials.length;
      for (const [at, { progress }] of this.trials.entries())
        if (this.#phases[at] === 'forecaster') progress.microseconds += share;
    }
  }
}
