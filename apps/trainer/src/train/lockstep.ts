// One step leaves much of a GPU unused, so a graph holds a step of each of several trials, in branches of their own. No
// trial reads another's tensors, so each gets the bits that it would get alone.
import { type Device, type Graph, Resource } from '@warpline/cuda-core';
import type { Trial } from './trial.ts';

/** More trials in one graph gain nothing. */
export const MAX_IN_LOCKSTEP = 5;

/** Like `Promise.all`, but it waits for all even if one fails, since they use what its caller will dispose of. */
export async function everyOne<Value>(promises: readonly Promise<Value>[]): Promise<Value[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}

/** Trials that take their steps together, each in the phase that it was in when this was made. */
export class Lockstep extends Resource {
  readonly #graph: Graph;
  readonly #phases: string[];

  constructor(
    private readonly device: Device,
    private readonly trials: readonly Trial[],
  ) {
    super();
    this.#graph = this.own(device.capture(() => device.fork(...trials.map((trial) => trial.step))));
    this.#phases = trials.map(({ progress }) => progress.phase);
  }

  /** Whether the graph still holds the next step of each. */
  get isCurrent(): boolean {
    return this.trials.every(
      ({ progress, isStopped }, at) => !isStopped && progress.phase === this.#phases[at],
    );
  }

  /** Takes steps until one of the trials must be looked at. Nothing but their figures comes back to the host. */
  async advance(signal: AbortSignal): Promise<void> {
    const { device, trials } = this;
    const steps = Math.min(...trials.map((trial) => trial.stepsAllowed(signal)));
    const timed = trials.filter(({ progress }) => progress.phase === 'forecaster');
    using start = timed.length > 0 ? device.record() : undefined;
    this.#graph.launch(steps);
    using end = start && device.record();
    await Promise.race(trials.flatMap((trial) => trial.launched(steps, signal) ?? []));
    const microseconds = start && end ? end.microsecondsSince(start) : 0;
    for (const { progress } of timed) progress.microseconds += microseconds / trials.length;
    await everyOne(trials.map((trial) => trial.review(signal)));
  }
}
