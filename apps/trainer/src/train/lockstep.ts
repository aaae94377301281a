// Trains several trials side by side. One step leaves much of a GPU unused, so a graph holds a step of each trial, in
// branches of its own. No trial reads another's tensors, so each gets the bits that it would get alone.
import { type Device, type DeviceEvent, DeviceFault, type Graph, Resource } from '@warpline/cuda-core';
import type { Snapshots } from '../dataset/snapshots.ts';
import type { RunError } from '../errors.ts';
import type { Phase } from '../model/file.ts';
import { sum } from '../stats/describe.ts';
import { modelBytes } from './memory.ts';
import { Divergence, Trial, type TrialOutcome, type TrialRequest } from './trial.ts';

/** More trials than this gain nothing, and a step has several branches, of which a graph may have 64. */
const MAX_TRIALS = 6;
/** The launches that are enqueued before the host looks at their figures. */
const LAUNCHES_AHEAD = 4;

/** How a trial ended: with its model, or with the error that tells of its divergence. */
export type TrialResult = TrialOutcome | RunError;

/** Like `Promise.all`, but it waits for all even if one fails, since they use what its caller will dispose of. */
async function everyOne<Value>(promises: readonly Promise<Value>[]): Promise<Value[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}

/** Some trials that take their steps together. */
class Group extends Resource {
  readonly trials: Trial[] = [];

  constructor(
    private readonly device: Device,
    private readonly signal: AbortSignal,
  ) {
    super();
  }

  async train(snapshots: Snapshots, requests: readonly TrialRequest[]): Promise<TrialOutcome[]> {
    const { trials, signal } = this;
    for (const request of requests) trials.push(this.own(new Trial(snapshots, request)));
    for (const trial of trials) await trial.resume();
    for (const phase of ['forecaster', 'policy'] as const) {
      await this.#runPhase(phase);
      if (!trials.some((trial) => trial.isStopped)) continue;
      for (const trial of trials) await trial.stop();
      throw signal.reason;
    }
    return await everyOne(trials.map((trial) => trial.finish()));
  }

  async #runPhase(phase: Phase): Promise<void> {
    const inPhase = (): Trial[] =>
      this.trials.filter((trial) => trial.progress.phase === phase && !trial.isStopped);
    await everyOne(inPhase().map((trial) => trial.startPhase()));
    for (let trials = inPhase(); trials.length > 0; trials = inPhase()) {
      using graph = this.device.capture(() => this.device.fork(...trials.map((trial) => trial.step)));
      while (inPhase().length === trials.length) await this.#advance(graph, trials);
    }
  }

  /** Takes steps until a trial must be scored, or for a few launches. Nothing but their figures comes back to the host. */
  async #advance(graph: Graph, trials: readonly Trial[]): Promise<void> {
    const { device, signal } = this;
    const launches: [start: DeviceEvent, end: DeviceEvent][] = [];
    const ahead = signal.aborted ? 1 : LAUNCHES_AHEAD;
    let done: Promise<unknown> | undefined;
    while (launches.length < ahead && trials.every((trial) => trial.stepsToScore > 0)) {
      const steps = Math.min(...trials.map((trial) => trial.stepsToRow));
      const start = device.record();
      graph.launch(steps);
      launches.push([start, device.record()]);
      for (const trial of trials) done = trial.launched(steps) ?? done;
    }
    await done;
    const microseconds = sum(launches.map(([start, end]) => end.microsecondsSince(start)));
    for (const event of launches.flat()) event.dispose();
    for (const { progress } of trials) {
      if (progress.phase === 'forecaster') progress.microseconds += microseconds / trials.length;
    }
    await everyOne(trials.map((trial) => trial.review(signal)));
  }
}

/**
 * Trains some trials side by side, and writes their models. On abort, it writes a checkpoint of each and throws the
 * signal's reason.
 */
export async function trainTogether(
  snapshots: Snapshots,
  requests: readonly TrialRequest[],
  signal: AbortSignal,
): Promise<TrialResult[]> {
  {
    using group = new Group(snapshots.device, signal);
    try {
      return await group.train(snapshots, requests);
    } catch (error) {
      if (!(error instanceof Divergence || error instanceof DeviceFault)) throw error;
      // Steps that were launched after the first failure may have raised faults too.
      await snapshots.device.synchronize().catch((later) => {
        if (!(later instanceof DeviceFault)) throw later;
      });
      if (requests.length === 1) return [await group.trials[0].giveUp(error)];
    }
  }
  // A fault does not say whose it is. Alone, each trial comes to the same step again, and only the guilty one fails.
  const results: TrialResult[] = [];
  for (const request of requests) results.push(...(await trainTogether(snapshots, [request], signal)));
  return results;
}

/** Cuts a list of trials into groups of about equal size, each of which fits on the device. A CPU gains nothing from them. */
export function groupsOf<Request extends Pick<TrialRequest, 'config'>>(
  device: Device,
  requests: readonly Request[],
): Request[][] {
  const bytes = Math.max(1, ...requests.map(({ config }) => modelBytes(config, 'train', device)));
  const fitting = device.kind === 'cpu' ? 1 : Math.floor(device.memory().free / bytes);
  const groups = Math.ceil(requests.length / Math.min(Math.max(fitting, 1), MAX_TRIALS));
  const edge = (group: number): number => Math.ceil((group * requests.length) / groups);
  return Array.from({ length: groups }, (_, group) => requests.slice(edge(group), edge(group + 1)));
}
