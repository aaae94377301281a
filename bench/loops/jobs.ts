// The loops that are timed, and how a process that runs one talks to the benchmark.
import { DEFAULTS as PPO } from '../../examples/ppo.ts';

/** What a process is given, as JSON. */
export interface Job {
  readonly example: 'dqn' | 'ppo' | 'sac';
  /** Every setting of the example. */
  readonly settings: Record<string, number>;
  /** The return is the mean over the last of this many equal parts of a run. */
  readonly parts: number;
  /** How often to train, each time with the next seed. */
  readonly runs: number;
}

/** A process prints this once it has compiled the loop, and then waits for a line. */
export interface Ready {
  readonly firstStepSeconds: number;
}

/** It prints this last: the time of each run, and the return of each seed that finished an episode. */
export interface Runs {
  readonly seconds: number[];
  readonly returns: number[];
}

/** One row of the table. */
export interface Workload extends Omit<Job, 'runs'> {
  readonly id: string;
  readonly title: string;
  /** The least median return that counts as having learned the task. */
  readonly solved: number;
}

const CARTPOLE = { parts: 8, solved: 475 };
const PENDULUM = { parts: 5, solved: -200 };

export const WORKLOADS: readonly Workload[] = [
  {
    id: 'dqn',
    title: 'DQN, CartPole',
    example: 'dqn',
    settings: { seed: 1, steps: 500_000, learningRate: 2.5e-4 },
    ...CARTPOLE,
  },
  {
    id: 'ppo',
    title: 'PPO, CartPole, 4 environments',
    example: 'ppo',
    settings: PPO,
    ...CARTPOLE,
  },
  {
    id: 'ppo-wide',
    title: 'PPO, 4,096 environments',
    example: 'ppo',
    settings: { ...PPO, steps: 50_000_000, envs: 4096, horizon: 32, learningRate: 2.5e-3 },
    ...CARTPOLE,
  },
  {
    id: 'ppo-seeds',
    title: 'PPO, 4 environments, 256 seeds at once',
    example: 'ppo',
    settings: { ...PPO, seeds: 256 },
    ...CARTPOLE,
  },
  ...[64, 256].map((units) => ({
    id: `sac-${units}`,
    title: `SAC, Pendulum, ${units} units`,
    example: 'sac' as const,
    settings: { seed: 1, steps: 20_000, units, learningRate: 1e-3 },
    ...PENDULUM,
  })),
];
