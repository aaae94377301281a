// What DQN, PPO and SAC share: launching the graph, showing progress, saving and resuming, and the command line.
import { existsSync } from 'node:fs';
import { parseArgs } from 'node:util';
import {
  combineState,
  type Device,
  type DeviceChoice,
  expectInteger,
  fill,
  type Graph,
  loadState,
  openDevice,
  type Stateful,
  saveState,
  type Tensor,
} from '@warpline/cuda-core';

/** An algorithm's settings, which are also its flags. `steps` counts those of all the environments of one seed. */
export type Settings = Record<string, number> & { steps: number };

/** An agent with its environments, ready to learn. */
export interface Loop {
  readonly settings: Settings;
  /** Acts and learns for `stepsPerLaunch` steps. */
  readonly graph: Graph;
  readonly stepsPerLaunch: number;
  /** Each environment's finished episodes and the sum of their returns, of shape `[envs]` or `[seeds, envs]`. */
  readonly envs: Record<'episodes' | 'returns', Tensor<'f32'>>;
  /** Everything that one launch leaves for the next. */
  readonly state: Stateful;
}

export interface Progress {
  readonly steps: number;
  /** For each seed, the mean return of the episodes that ended since the last report, or NaN if none did. */
  readonly returns: number[];
}

async function takeMeanReturns({ episodes, returns }: Loop['envs']): Promise<number[]> {
  const [counts, sums] = await Promise.all([episodes.read(), returns.read()]);
  fill(episodes, 0);
  fill(returns, 0);
  const [envs] = episodes.shape.slice(-1);
  const total = (values: Float32Array, seed: number): number =>
    values.subarray(seed * envs, (seed + 1) * envs).reduce((a, b) => a + b);
  return Array.from({ length: episodes.size / envs }, (_, seed) => total(sums, seed) / total(counts, seed));
}

/**
 * Runs a loop to its end, and reports at even intervals. The host reads nothing in between. With `checkpoint`, it
 * resumes from that file if there is one, and saves it before each report.
 */
export async function* train(
  { settings, graph, stepsPerLaunch, envs, state }: Loop,
  { reports = 20, checkpoint }: { reports?: number; checkpoint?: string } = {},
): AsyncGenerator<Progress> {
  const launches = Math.floor(
    expectInteger('steps', settings.steps, { min: stepsPerLaunch }) / stepsPerLaunch,
  );
  using launched = graph.device.tensor('u32', []);
  // With the settings in the file, a run cannot be resumed under other ones.
  const run = combineState({
    loop: state,
    progress: { state: () => ({ launched }), settings: () => settings },
  });
  if (checkpoint && existsSync(checkpoint)) await loadState(checkpoint, run);

  let [done] = await launched.read();
  for (let report = 1; report <= reports; report++) {
    const due = Math.floor((launches * report) / reports);
    if (due <= done) continue;
    graph.launch(due - done);
    done = due;
    launched.write([done]);
    const returns = await takeMeanReturns(envs);
    if (checkpoint) await saveState(checkpoint, run);
    yield { steps: done * stepsPerLaunch, returns };
  }
}

function describeReturns(returns: number[]): string {
  const sorted = returns.filter(Number.isFinite).sort((a, b) => a - b);
  if (sorted.length === 0) return 'no episode ended';
  const middle = (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
  const [worst, median, best] = [sorted[0], middle, sorted[sorted.length - 1]].map((value) =>
    value.toFixed(1),
  );
  return returns.length === 1 ? `return ${median}` : `median return ${median}, from ${worst} to ${best}`;
}

/** Trains from the command line, which takes `--device`, `--checkpoint` and a flag for each setting. */
export async function main<Given extends Settings>(
  create: (device: Device, settings: Given) => Loop,
  defaults: Given,
): Promise<void> {
  const flagOf = (name: string): string => name.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);
  const flags = [...Object.keys(defaults).map(flagOf), 'device', 'checkpoint'];
  try {
    const { values } = parseArgs({
      options: Object.fromEntries(flags.map((flag) => [flag, { type: 'string' as const }])),
    });
    const settings = Object.entries(defaults).map(([name, usual]) => {
      const value = Number(values[flagOf(name)] ?? usual);
      if (!Number.isFinite(value)) throw new Error(`--${flagOf(name)} must be a number`);
      return [name, value];
    });
    using device = openDevice(values.device as DeviceChoice | undefined);
    const loop = create(device, Object.fromEntries(settings));
    console.log(`Training on ${device.name}`);
    if (values.checkpoint && existsSync(values.checkpoint)) console.log(`Resuming from ${values.checkpoint}`);
    const start = performance.now();
    for await (const { steps, returns } of train(loop, { checkpoint: values.checkpoint })) {
      const seconds = ((performance.now() - start) / 1000).toFixed(2);
      console.log(
        `${steps.toLocaleString('en-US').padStart(11)} steps ${seconds.padStart(7)} s  ${describeReturns(returns)}`,
      );
    }
    console.log('Done');
  } catch (error) {
    console.error(`${error}\nThe flags are ${flags.map((flag) => `--${flag}`).join(', ')}.`);
    process.exitCode = 1;
  }
}
