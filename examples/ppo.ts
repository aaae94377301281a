// Proximal policy optimization (Schulman et al., 2017) on CartPole. A rollout and all its updates are one graph.
// Every tensor's first axis counts seeds, so `--seeds 256` trains 256 independent agents in the same kernels.
// Run it with: pnpm tsx examples/ppo.ts
import { combineState, type Device, expectInteger, Random, variance } from '@warpline/cuda-core';
import { gather, rowLoss, rowwise, scan } from '@warpline/kernel';
import { AdamW, dense, Network, perMember, sequential } from '@warpline/nn';
import { ACTIONS, type CartPole, createCartPoles, OBSERVED, stepCartPole } from './cartpole.ts';
import { type Loop, main } from './training.ts';

export const DEFAULTS = { seed: 1, seeds: 1, steps: 500_000, envs: 4, horizon: 128, learningRate: 1e-3 };

const EPOCHS = 4;
const MINIBATCHES = 4;
const UPDATES = EPOCHS * MINIBATCHES;
const GAMMA = 0.99;
const LAMBDA = 0.95;
const CLIP = 0.2;
const ENTROPY_WEIGHT = 0.01;
const VALUE_WEIGHT = 0.25;

type Numbers<Name extends string> = Record<Name, number>;

function logSoftmax(logits: number[]): number[] {
  const largest = Math.max(...logits);
  const sum = logits.reduce((total, logit) => total + Math.exp(logit - largest), 0);
  return logits.map((logit) => logit - largest - Math.log(sum));
}

// The four functions below run on the device, once for each row of each seed.
const perSeed = { members: true };

/** Draws an action from the policy, and takes it. */
const act = rowwise(function act({ logits, ...env }: { logits: number[] } & CartPole, random) {
  const action = random.categorical(logits);
  return { ...stepCartPole(env, action, random), logp: logSoftmax(logits)[action] };
}, perSeed);

/** Generalized advantage estimation, from the last step back to the first. */
const estimateAdvantages = scan(
  function estimateAdvantages(
    { later }: { later: number },
    step: Numbers<'reward' | 'value' | 'nextValue' | 'terminated' | 'truncated'>,
  ) {
    // An episode that was truncated could have gone on from `next`, but the steps after it belong to another.
    const error = step.reward + (step.terminated ? 0 : GAMMA * step.nextValue) - step.value;
    const advantage = error + (step.terminated || step.truncated ? 0 : GAMMA * LAMBDA * later);
    return { state: { later: advantage }, advantage, goal: step.value + advantage };
  },
  { ...perSeed, axes: ['rows', 'time'], reverse: true },
);

/** The clipped objective with an entropy bonus. `mean` and `variance` are those of the minibatch's advantages. */
const policyLoss = rowLoss(function policyLoss(
  row: { logits: number[] } & Numbers<'action' | 'logp' | 'advantage' | 'mean' | 'variance'>,
) {
  const logps = logSoftmax(row.logits);
  const advantage = (row.advantage - row.mean) / (Math.sqrt(row.variance) + 1e-8);
  const ratio = Math.exp(logps[row.action] - row.logp);
  const clipped = Math.min(Math.max(ratio, 1 - CLIP), 1 + CLIP);
  const entropy = -logps.reduce((total, logp) => total + Math.exp(logp) * logp, 0);
  return -Math.min(ratio * advantage, clipped * advantage) - ENTROPY_WEIGHT * entropy;
}, perSeed);

const valueLoss = rowLoss(function valueLoss({ value, goal }: Numbers<'value' | 'goal'>) {
  return VALUE_WEIGHT * (value - goal) ** 2;
}, perSeed);

export function ppo(device: Device, settings = DEFAULTS): Loop {
  const { seed, seeds, horizon, learningRate } = settings;
  const rows = settings.envs * horizon;
  const rollouts = Math.floor(expectInteger('steps', settings.steps, { min: rows }) / rows);
  const batchSize = expectInteger(`envs × horizon / ${MINIBATCHES}`, rows / MINIBATCHES, { min: 1 });
  const [random, shuffler] = [new Random(device, seed), new Random(device, seed, 'minibatches')];
  const envs = createCartPoles(random, [seeds, settings.envs]);

  const hidden = dense(64, { activation: 'tanh' });
  const [actor, critic] = [dense(ACTIONS, { initialScale: 0.01 }), dense(1)].map((last, index) => {
    const options = { inputs: OBSERVED, members: seeds, seed: (2 * seed + index) * seeds };
    return new Network(device, sequential(hidden, hidden, last), options);
  });
  const optimizer = new AdamW([actor, critic], {
    learningRate: { from: learningRate, to: 0, steps: rollouts * UPDATES },
    weightDecay: 0,
    epsilon: 1e-5,
    clipNorm: 0.5,
  });

  const samples = (...shape: number[]) => ({
    obs: device.tensor('f32', [...shape, OBSERVED]),
    action: device.tensor('i32', shape),
    logp: device.tensor('f32', shape),
    advantage: device.tensor('f32', shape),
    goal: device.tensor('f32', shape),
  });
  const shape = [seeds, settings.envs, horizon];
  const [rollout, batch] = [samples(...shape), samples(seeds, batchSize)];
  const next = device.tensor('f32', [...shape, OBSERVED]);
  const [reward, terminated, truncated] = [0, 1, 2].map(() => device.tensor('f32', shape));
  const order = device.tensor('i32', [seeds, EPOCHS, rows]);
  const moments = { mean: device.tensor('f32', [seeds]), variance: device.tensor('f32', [seeds]) };

  // A pass is a network attached to one input.
  const acting = actor.bind(perMember(envs.state), { training: false });
  const [values, nextValues] = [rollout.obs, next].map((obs) =>
    critic.bind(perMember(obs), { training: false }),
  );
  const [policy, value] = [actor, critic].map((network) => network.bind(perMember(batch.obs)));

  function collect(): void {
    const { obs, action, logp, advantage, goal } = rollout;
    const recorded = Object.entries({ obs, action, logp, reward, next, terminated, truncated });
    for (let time = 0; time < horizon; time++) {
      const step = Object.fromEntries(recorded.map(([name, tensor]) => [name, tensor.select(2, time)]));
      acting.forward();
      act({ ...envs, logits: acting.output }, { ...envs, ...step }, { random });
    }
    device.fork(...[values, nextValues].map((pass) => () => pass.forward()));
    estimateAdvantages(
      { reward, terminated, truncated, value: values.output, nextValue: nextValues.output },
      { advantage, goal },
      { state: { later: 0 } },
    );
  }

  function policyGradients(): void {
    device.fork(
      () => policy.forward(),
      () => variance(batch.advantage, moments.variance, { axis: 1, mean: moments.mean, correction: 0 }),
    );
    policyLoss({ ...batch, ...moments, logits: policy.output }, { gradients: { logits: policy.outputGrad } });
    policy.backward();
  }

  function valueGradients(): void {
    value.forward();
    valueLoss({ value: value.output, goal: batch.goal }, { gradients: { value: value.outputGrad } });
    value.backward();
  }

  const minibatches = order.reshape([seeds, UPDATES, batchSize]);
  const takeMinibatch = (index: number): void =>
    gather(rollout, minibatches.select(1, index), batch, perSeed);

  const graph = device.capture(() => {
    device.fork(collect, () => shuffler.permutation(order));
    takeMinibatch(0);
    for (let update = 1; update <= UPDATES; update++) {
      device.fork(policyGradients, valueGradients);
      // The next minibatch does not depend on the weights, so it is fetched while they change.
      device.fork(
        () => optimizer.step(),
        () => update < UPDATES && takeMinibatch(update),
      );
    }
  });
  const state = combineState({ ...envs, random, shuffler, actor, critic, optimizer });
  return { settings, graph, stepsPerLaunch: rows, envs, state };
}

if (process.argv[1] === import.meta.filename) await main(ppo, DEFAULTS);
