// Deep Q-learning (Mnih et al., 2015) on CartPole. Acting, simulating, storing and learning are all one graph.
// Run it with: pnpm tsx examples/dqn.ts
import { combineState, type Device, Random } from '@warpline/cuda-core';
import { rowLoss, rowwise } from '@warpline/kernel';
import { AdamW, dense, Network, sequential } from '@warpline/nn';
import { ReplayBuffer } from '@warpline/replay-buffer';
import { ACTIONS, type CartPole, createCartPoles, OBSERVED, stepCartPole } from './cartpole.ts';
import { type Loop, main } from './training.ts';

export const DEFAULTS = { seed: 1, steps: 500_000, learningRate: 2.5e-4 };

const ENVS = 10;
const CAPACITY = 10_000;
const BATCH = 128;
const GAMMA = 0.99;
const FINAL_EPSILON = 0.05;
const ROUNDS_PER_TARGET_UPDATE = 50;
/** A launch has a fixed cost, so the graph holds many rounds. */
const ROUNDS_PER_LAUNCH = 50;

// The two functions below run on the device, once for each row of their tensors.

/** Chooses an epsilon-greedy action, and takes it. Epsilon falls from 1 during the first `exploringRounds`. */
const act = rowwise(function act(
  { q, round, exploringRounds, ...env }: { q: number[]; round: number; exploringRounds: number } & CartPole,
  random,
) {
  const epsilon = Math.max(1 - ((1 - FINAL_EPSILON) * round) / exploringRounds, FINAL_EPSILON);
  const [best, any] = [q.indexOf(Math.max(...q)), random.integer(ACTIONS)];
  const action = random.uniform() < epsilon ? any : best;
  return { ...stepCartPole(env, action, random), round: round + 1 };
});

/** The squared temporal-difference error of one transition. */
const tdLoss = rowLoss(function tdLoss(row: {
  q: number[];
  nextQ: number[];
  action: number;
  reward: number;
  terminated: number;
}) {
  // Only termination ends the rewards. An episode that was truncated could have gone on from `next`.
  const future = row.terminated ? 0 : Math.max(...row.nextQ);
  return (row.q[row.action] - (row.reward + GAMMA * future)) ** 2;
});

export function dqn(device: Device, settings = DEFAULTS): Loop {
  const { seed, steps, learningRate } = settings;
  const random = new Random(device, seed);
  const envs = { ...createCartPoles(random, [ENVS]), round: device.tensor('i32', [ENVS]) };

  const layers = sequential(
    dense(120, { activation: 'relu' }),
    dense(84, { activation: 'relu' }),
    dense(ACTIONS),
  );
  const network = new Network(device, layers, { inputs: OBSERVED, seed });
  const target = network.clone();
  const optimizer = new AdamW(network, {
    learningRate,
    weightDecay: 0,
    target: { network: target, every: ROUNDS_PER_TARGET_UPDATE },
  });

  const buffer = new ReplayBuffer(device, {
    capacity: CAPACITY,
    seed,
    fields: {
      obs: { dtype: 'f32', shape: [OBSERVED] },
      action: { dtype: 'i32' },
      reward: { dtype: 'f32' },
      next: { dtype: 'f32', shape: [OBSERVED] },
      terminated: { dtype: 'u8' },
    },
  });
  // A batch is also a handy set of tensors for the newest transitions.
  const transitions = buffer.createBatch(ENVS).fields;
  const batch = buffer.createBatch(BATCH);
  const { obs, next, ...outcome } = batch.fields;

  // A pass is a network attached to one input.
  const acting = network.bind(envs.state, { training: false });
  const now = network.bind(obs);
  const later = target.bind(next, { training: false });

  function collect(): void {
    acting.forward();
    const exploringRounds = steps / ENVS / 2;
    act({ ...envs, q: acting.output, exploringRounds }, { ...envs, ...transitions }, { random });
    buffer.add(transitions);
  }

  function learn(): void {
    buffer.sample(batch);
    device.fork(
      () => now.forward(),
      () => later.forward(),
    );
    tdLoss({ q: now.output, nextQ: later.output, ...outcome }, { gradients: { q: now.outputGrad } });
    now.backward();
    optimizer.step();
  }

  const graph = device.capture(() => {
    for (let round = 0; round < ROUNDS_PER_LAUNCH; round++) {
      collect();
      learn();
    }
  });
  const state = combineState({ ...envs, random, network, target, optimizer, buffer });
  return { settings, graph, stepsPerLaunch: ROUNDS_PER_LAUNCH * ENVS, envs, state };
}

if (process.argv[1] === import.meta.filename) await main(dqn, DEFAULTS);
