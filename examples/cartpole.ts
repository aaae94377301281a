// Double DQN on CartPole, with prioritized n-step replay from many environments. The simulator runs on the host;
// each learning step, from drawing a batch to storing its new priorities, is one graph launch.
// Run it with: pnpm tsx examples/cartpole.ts
import { type Device, type Graph, openDevice, Random } from '@warpline/cuda-core';
import { doubleDqn } from '@warpline/losses';
import { AdamW, argmax, dense, EpsilonGreedy, Network, sequential } from '@warpline/nn';
import { type NStepOptions, ReplayBuffer } from '@warpline/replay-buffer';
import { CartPoles, OBSERVED, TIME_LIMIT } from './cartpole-world.ts';

const ENVS = 16;
const BATCH = 64;
const UPDATES_PER_STEP = 4;
const STEPS_BETWEEN_TESTS = 250;
const MOST_STEPS = 20_000;
const TEST_EPISODES = 100;

/** CartPole counts as solved from this mean return over 100 episodes. */
const SOLVED = 475;

const fields = {
  obs: { dtype: 'f32', shape: [OBSERVED] },
  action: { dtype: 'i32' },
  reward: { dtype: 'f32' },
  next: { dtype: 'f32', shape: [OBSERVED] },
  terminated: { dtype: 'u8' },
  truncated: { dtype: 'u8' },
} as const;

function captureLearning(network: Network, buffer: ReplayBuffer<typeof fields, NStepOptions>): Graph {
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
  return device.capture(() => {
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
  });
}

type Policy = (observations: Float32Array) => Int32Array;

// Greedy, unless it is given an explorer.
function policyOf(network: Network, count: number, explorer?: EpsilonGreedy): Policy {
  const { device } = network.weights;
  const [input, actions] = [device.tensor('f32', [count, OBSERVED]), device.tensor('i32', [count])];
  const pass = network.bind(input, { training: false });
  return (observations) => {
    input.write(observations);
    pass.forward();
    if (explorer) explorer.select(pass.output, actions);
    else argmax(pass.output, actions);
    return actions.readSync();
  };
}

// One fresh episode in each copy.
function meanReturn(worlds: CartPoles, policy: Policy): number {
  const running = new Set(Array(worlds.count).keys());
  let total = 0;
  for (let step = 0; step < TIME_LIMIT && running.size > 0; step++) {
    const { terminated } = worlds.step(policy(worlds.observations));
    total += running.size;
    for (const copy of running) if (terminated[copy]) running.delete(copy);
  }
  return total / worlds.count;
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
    fields,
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
  using learning = captureLearning(network, buffer);
  using random = new Random(device, seed, 'starts');
  using explorer = new EpsilonGreedy(device, { epsilon: { from: 1, to: 0.05, steps: 500 }, seed });
  const [exploring, greedy] = [policyOf(network, ENVS, explorer), policyOf(network, TEST_EPISODES)];
  const worlds = new CartPoles(random, ENVS);

  for (let step = 1; step <= MOST_STEPS; step++) {
    buffer.add(worlds.step(exploring(worlds.observations)));
    learning.launch(UPDATES_PER_STEP);
    if (step % STEPS_BETWEEN_TESTS !== 0) continue;
    const result = meanReturn(new CartPoles(random, TEST_EPISODES), greedy);
    yield { transitions: step * ENVS, meanReturn: result };
    if (result >= SOLVED) return;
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
