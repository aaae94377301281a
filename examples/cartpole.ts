// Double DQN on CartPole, with prioritized n-step replay from many environments. Acting, simulating, storing
// and learning are all one graph, so the host only launches it and reads the test results.
// Run it with: pnpm tsx examples/cartpole.ts
import { type Device, fill, mean, openDevice, Random } from '@warpline/cuda-core';
import { rowwise } from '@warpline/kernel';
import { doubleDqn } from '@warpline/losses';
import { AdamW, argmax, dense, EpsilonGreedy, Network, sequential } from '@warpline/nn';
import { type NStepOptions, ReplayBuffer } from '@warpline/replay-buffer';
import { CartPoles, OBSERVED, TIME_LIMIT, TRANSITION } from './cartpole-world.ts';

const ENVS = 16;
const BATCH = 64;
const UPDATES_PER_STEP = 4;
const STEPS_BETWEEN_TESTS = 250;
const MAX_STEPS = 20_000;
const TEST_EPISODES = 100;

/** CartPole counts as solved from this mean return over 100 episodes. */
const SOLVED = 475;

/** Returns the function that enqueues one update of the network. */
function learner(network: Network, buffer: ReplayBuffer<typeof TRANSITION, NStepOptions>): () => void {
  const { device } = buffer;
  const batch = buffer.createBatch(BATCH);
  const tdErrors = device.tensor('f32', [BATCH]);
  const target = network.clone();
  const now = network.bind(batch.fields.obs);
  const [later, laterByTarget] = [network, target].map((net) =>
    net.bind(batch.fields.next, { training: false }),
  );
  const optimizer = new AdamW(network, {
    learningRate: 1e-3,
    weightDecay: 0,
    clipNorm: 10,
    target: { network: target, rate: 0.01 },
  });
  return () => {
    buffer.sample(batch);
    device.fork(
      () => now.forward(),
      () => later.forward(),
      () => laterByTarget.forward(),
    );
    doubleDqn({
      q: now.output,
      nextQ: later.output,
      nextTargetQ: laterByTarget.output,
      actions: batch.fields.action,
      rewards: batch.returns,
      discounts: batch.discounts,
      sampleWeights: batch.weights,
      gradient: now.outputGrad,
      tdErrors,
    });
    now.backward();
    optimizer.step();
    buffer.updatePriorities(batch, tdErrors);
  };
}

// Adds up the rewards of each environment's first episode.
const score = rowwise(function score(row: {
  total: number;
  hasEnded: number;
  reward: number;
  terminated: number;
}) {
  return {
    total: row.hasEnded ? row.total : row.total + row.reward,
    hasEnded: row.hasEnded || row.terminated,
  };
});

/** Returns the function that plays greedy episodes and gives their mean return. */
function tester(network: Network, random: Random): () => number {
  const { device } = random;
  const worlds = new CartPoles(random, TEST_EPISODES);
  const { action, reward, terminated } = worlds.transition;
  const pass = network.bind(worlds.state, { training: false });
  const [total, hasEnded] = [device.tensor('f32', [TEST_EPISODES]), device.tensor('u8', [TEST_EPISODES])];
  const meanReturn = device.tensor('f32', []);
  const step = device.capture(() => {
    pass.forward();
    argmax(pass.output, action);
    worlds.step();
    score({ total, hasEnded, reward, terminated }, { total, hasEnded });
  });
  return () => {
    worlds.reset();
    fill(total, 0);
    fill(hasEnded, 0);
    step.launch(TIME_LIMIT);
    mean(total, meanReturn);
    return meanReturn.readSync()[0];
  };
}

/** Trains until CartPole is solved or the steps run out, and yields the result of each test on the way. */
export function* trainCartPole(
  device: Device,
  seed: number,
): Generator<{ transitions: number; meanReturn: number }> {
  const layers = sequential(dense(64, { activation: 'relu' }), dense(64, { activation: 'relu' }), dense(2));
  using network = new Network(device, layers, { inputs: OBSERVED, seed });
  using buffer = new ReplayBuffer(device, {
    capacity: 4096 * ENVS,
    envs: ENVS,
    seed,
    fields: TRANSITION,
    prioritized: { beta: { steps: 20_000 } },
    nStep: {
      n: 5,
      gamma: 0.99,
      reward: 'reward',
      terminated: 'terminated',
      truncated: 'truncated',
      next: 'next',
    },
  });
  using explorer = new EpsilonGreedy(device, { epsilon: { from: 1, to: 0.05, steps: 500 }, seed });
  using random = new Random(device, seed, 'environments');
  using worlds = new CartPoles(random, ENVS);
  const acting = network.bind(worlds.state, { training: false });
  const [learn, test] = [learner(network, buffer), tester(network, random)];

  using loop = device.capture(() => {
    acting.forward();
    explorer.select(acting.output, worlds.transition.action);
    worlds.step();
    buffer.add(worlds.transition);
    for (let update = 0; update < UPDATES_PER_STEP; update++) learn();
  });

  for (let steps = STEPS_BETWEEN_TESTS; steps <= MAX_STEPS; steps += STEPS_BETWEEN_TESTS) {
    loop.launch(STEPS_BETWEEN_TESTS);
    const meanReturn = test();
    yield { transitions: steps * ENVS, meanReturn };
    if (meanReturn >= SOLVED) return;
  }
}

if (process.argv[1] === import.meta.filename) {
  using device = openDevice();
  let last = 0;
  for (const { transitions, meanReturn } of trainCartPole(device, Number(process.argv[2] ?? 1))) {
    console.log(
      `${transitions} transitions: mean return ${meanReturn.toFixed(1)} over ${TEST_EPISODES} episodes`,
    );
    last = meanReturn;
  }
  console.log(`${last >= SOLVED ? 'Solved' : 'Not solved'} on ${device.name}`);
  if (last < SOLVED) process.exitCode = 1;
}
