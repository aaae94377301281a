// Soft actor-critic (Haarnoja et al., 2018) on Pendulum, with twin critics and a learned temperature. Acting,
// simulating, storing and learning are all one graph.
// Run it with: pnpm tsx examples/sac.ts
import { combineState, type Device, fill, Random, type Tensor } from '@warpline/cuda-core';
import { rowLoss, rowwise, stacked, stopGradient, whole } from '@warpline/kernel';
import { AdamW, dense, Network, sequential, Variable } from '@warpline/nn';
import { ReplayBuffer } from '@warpline/replay-buffer';
import { createPendulums, OBSERVED, type Pendulum, stepPendulum } from './pendulum.ts';
import { type Loop, main } from './training.ts';

export const DEFAULTS = { seed: 1, steps: 20_000, units: 64, learningRate: 1e-3 };

const BATCH = 256;
const GAMMA = 0.99;
const TARGET_RATE = 0.005;
const TARGET_ENTROPY = -1;
/** A launch has a fixed cost, so the graph holds many steps. */
const STEPS_PER_LAUNCH = 25;

type Numbers<Name extends string> = Record<Name, number>;
type Arrays<Name extends string> = Record<Name, number[]>;

/** Turns standard normal noise into an action of the policy: a normal number, squashed into -1 to 1. */
function squashed([mean, unbounded]: number[], noise: number): Numbers<'action' | 'logp'> {
  const logDeviation = Math.min(Math.max(unbounded, -5), 2);
  const action = Math.tanh(mean + Math.exp(logDeviation) * noise);
  const logDensity = -(noise ** 2 + Math.log(2 * Math.PI)) / 2 - logDeviation;
  return { action, logp: logDensity - Math.log(1 - action ** 2 + 1e-6) };
}

// The four functions below run on the device, once for each row of their tensors.

/** Draws an action from the policy, and takes it. */
const act = rowwise(function act({ policy, ...env }: { policy: number[] } & Pendulum, random) {
  return stepPendulum(env, squashed(policy, random.normal()).action, random);
});

/** Draws an action for a stored observation, and joins the two as the critics' input. */
const propose = rowwise(function propose({ obs, policy }: Arrays<'obs' | 'policy'>, random) {
  const noise = random.normal();
  const { action, logp } = squashed(policy, noise);
  return { pair: [...obs, action], logp, noise };
});

/** `q` and `nextQ` hold one value from each critic. */
const criticLoss = rowLoss(function criticLoss(
  row: Arrays<'q' | 'nextQ'> & Numbers<'nextLogp' | 'reward' | 'terminated' | 'logAlpha'>,
) {
  // Only termination ends the rewards. An episode that was truncated could have gone on from `next`.
  const future = Math.min(...row.nextQ) - Math.exp(row.logAlpha) * row.nextLogp;
  const goal = row.reward + (row.terminated ? 0 : GAMMA * future);
  return ((row.q[0] - goal) ** 2 + (row.q[1] - goal) ** 2) / 2;
});

/** The losses of the actor and of the temperature. `slopes` holds the gradient of each critic by its input. */
const actorLoss = rowLoss(function actorLoss(
  row: { slopes: number[][] } & Arrays<'policy' | 'q'> & Numbers<'noise' | 'logAlpha'>,
) {
  const { action, logp } = squashed(row.policy, row.noise);
  // The critics are not part of this function, so the tangent of the lower one stands in for it.
  const q = row.slopes[row.q[0] < row.q[1] ? 0 : 1][OBSERVED] * action;
  const alpha = stopGradient(Math.exp(row.logAlpha));
  return alpha * logp - q - row.logAlpha * stopGradient(logp + TARGET_ENTROPY);
});

const now = (halves: Tensor<'f32'>): Tensor<'f32'> => halves.rows(0, BATCH);
const later = (halves: Tensor<'f32'>): Tensor<'f32'> => halves.rows(BATCH);

export function sac(device: Device, settings = DEFAULTS): Loop {
  const { seed, steps, units, learningRate } = settings;
  const random = new Random(device, seed);
  const envs = createPendulums(random, 1);

  const hidden = dense(units, { activation: 'relu' });
  const layers = (outputs: number) => sequential(hidden, hidden, dense(outputs));
  const actor = new Network(device, layers(2), { inputs: OBSERVED, seed: 3 * seed });
  const critics = new Network(device, layers(1), { inputs: OBSERVED + 1, members: 2, seed: 3 * seed + 1 });
  const targets = critics.clone();
  const temperature = new Variable(device, [1]);
  const adam = { learningRate, weightDecay: 0 };
  const actorOptimizer = new AdamW([actor, temperature], adam);
  const criticOptimizer = new AdamW(critics, { ...adam, target: { network: targets, rate: TARGET_RATE } });

  const buffer = new ReplayBuffer(device, {
    capacity: steps,
    seed,
    fields: {
      obs: { dtype: 'f32', shape: [OBSERVED] },
      action: { dtype: 'f32', shape: [1] },
      reward: { dtype: 'f32' },
      next: { dtype: 'f32', shape: [OBSERVED] },
      terminated: { dtype: 'u8' },
    },
  });
  // A batch is also a handy set of tensors for the newest transition.
  const transition = buffer.createBatch(1).fields;

  // Each row is an observation and an action. `obs` fills the first half and `next` the second, so that one pass
  // of the actor serves both.
  const [stored, proposed] = [0, 1].map(() => device.tensor('f32', [2 * BATCH, OBSERVED + 1]));
  const [logp, noise] = [0, 1].map(() => device.tensor('f32', [2 * BATCH]));
  const observations = stored.columns(0, OBSERVED);
  const batch = buffer.createBatch(BATCH, {
    into: { obs: now(observations), action: now(stored).columns(OBSERVED), next: later(observations) },
  });

  // A pass is a network attached to one input.
  const acting = actor.bind(envs.state, { training: false });
  const policy = actor.bind(observations, { backwardBatch: BATCH });
  const storedQ = critics.bind(now(stored));
  const proposedQ = critics.bind(now(proposed), { inputGrad: true });
  const nextQ = targets.bind(later(proposed), { training: false });
  fill(proposedQ.outputGrad, 1); // so that its `inputGrad` is each critic's own slope
  const logAlpha = whole(temperature.weights);

  function collect(): void {
    acting.forward();
    act({ ...envs, policy: acting.output }, { ...envs, ...transition }, { random });
    buffer.add(transition);
  }

  function evaluateNext(): void {
    policy.forward();
    propose({ obs: observations, policy: policy.output }, { pair: proposed, logp, noise }, { random });
    nextQ.forward();
  }

  function updateCritics(): void {
    device.fork(evaluateNext, () => storedQ.forward());
    const values = { q: stacked(storedQ.output), nextQ: stacked(nextQ.output), nextLogp: later(logp) };
    criticLoss({ ...batch.fields, ...values, logAlpha }, { gradients: { q: storedQ.outputGrad } });
    storedQ.backward();
    criticOptimizer.step();
  }

  function updateActor(): void {
    proposedQ.forward();
    proposedQ.backwardInput();
    const critique = { q: stacked(proposedQ.output), slopes: stacked(proposedQ.inputGrad) };
    actorLoss(
      { policy: now(policy.output), noise: now(noise), ...critique, logAlpha },
      { gradients: { policy: policy.outputGrad, logAlpha: temperature.gradients } },
    );
    policy.backward();
    actorOptimizer.step();
  }

  const graph = device.capture(() => {
    for (let step = 0; step < STEPS_PER_LAUNCH; step++) {
      collect();
      buffer.sample(batch);
      updateCritics();
      updateActor();
    }
  });
  const learned = { actor, critics, targets, temperature, actorOptimizer, criticOptimizer };
  const state = combineState({ ...envs, ...learned, random, buffer });
  return { settings, graph, stepsPerLaunch: STEPS_PER_LAUNCH, envs, state };
}

if (process.argv[1] === import.meta.filename) await main(sac, DEFAULTS);
