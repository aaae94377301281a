import { combineState, Resource, type Stateful, type Tensor } from '@warpline/cuda-core';
import { doubleDqn } from '@warpline/losses';
import { AdamW, type Network, type Pass } from '@warpline/nn';
import { type Batch, ReplayBuffer } from '@warpline/replay-buffer';
import type { Config } from '../config/schema.ts';
import { HIDDEN, stateWidth } from '../model/networks.ts';
import type { Transitions } from './actor.ts';
import { checkHealth } from './health.ts';
import type { StepMetrics } from './step-metrics.ts';

type Fields = {
  state: { dtype: 'f32'; shape: [number] };
  action: { dtype: 'i32' };
  reward: { dtype: 'f32' };
  next: { dtype: 'f32'; shape: [number] };
};

type LearnerSettings = Pick<Config, 'horizons' | 'forecaster' | 'policy' | 'replay' | 'health'>;

function createReplay(policy: Network, settings: LearnerSettings, seed: number): ReplayBuffer<Fields> {
  const { capacity, alpha, epsilon, betaFrom, betaTo, betaSteps } = settings.replay;
  const state: Fields['state'] = { dtype: 'f32', shape: [stateWidth(settings)] };
  return new ReplayBuffer<Fields>(policy.weights.device, {
    capacity,
    seed,
    fields: { state, action: { dtype: 'i32' }, reward: { dtype: 'f32' }, next: state },
    prioritized: { alpha, epsilon, beta: { from: betaFrom, to: betaTo, steps: betaSteps } },
  });
}

/** Double Q-learning from prioritized replay. */
export class Learner extends Resource implements Stateful {
  readonly replay: ReplayBuffer<Fields>;
  readonly batch: Batch<Fields>;
  /** Of the batch last learned from. */
  readonly tdErrors: Tensor<'f32'>;
  readonly #settings: LearnerSettings;
  readonly #online: Pass;
  readonly #target: Pass;
  readonly #optimizer: AdamW;
  readonly #parts: Required<Stateful>;

  constructor(
    policy: Network,
    private readonly metrics: StepMetrics,
    settings: LearnerSettings,
    seed: number,
  ) {
    super();
    const { device } = policy.weights;
    this.#settings = settings;
    const size = settings.replay.batch;
    // One pass values the states and the next states together, and learns from the first half alone.
    const states = this.own(device.tensor('f32', [2 * size, stateWidth(settings)]));
    const into = { state: states.rows(0, size), next: states.rows(size) };
    this.replay = this.own(createReplay(policy, settings, seed));
    this.batch = this.own(this.replay.createBatch(size, { into }));
    this.tdErrors = this.own(device.tensor('f32', [size]));

    const targetNetwork = this.own(policy.clone());
    this.#online = this.own(policy.bind(states, { backwardBatch: size, keep: [HIDDEN] }));
    this.#target = this.own(targetNetwork.bind(into.next, { training: false }));
    const { learningRate, weightDecay, clipNorm, targetRate } = settings.policy;
    const target = { network: targetNetwork, rate: targetRate };
    this.#optimizer = this.own(new AdamW(policy, { learningRate, weightDecay, clipNorm, target }));

    this.#parts = combineState({
      policy,
      target: targetNetwork,
      optimizer: this.#optimizer,
      replay: this.replay,
    });
  }

  /** Draws a batch by priority, and takes its loss and gradient. Health is checked on the same batch. */
  computeGradient(): void {
    const [{ device, size }, { output, activations }] = [this.tdErrors, this.#online];
    this.replay.sample(this.batch);
    this.#online.forward();
    device.fork(
      () => {
        this.#target.forward();
        this.#computeLoss();
        this.#online.backward();
      },
      () =>
        checkHealth(
          output.rows(0, size),
          activations[HIDDEN].rows(0, size),
          this.metrics,
          this.#settings.health,
        ),
    );
  }

  /** Gives the batch its new priorities, boosted for diversity while health is low. Then stores transitions. */
  store(transitions: Transitions): void {
    const { boostBelow: below, boostStrength: strength } = this.#settings.replay;
    const diversity = {
      health: this.metrics.of('health'),
      actions: this.batch.fields.action,
      below,
      strength,
    };
    this.replay.updatePriorities(this.batch, this.tdErrors, { diversity });
    this.replay.add(transitions);
  }

  /** Clips the gradient, moves the policy, and moves its target toward it. */
  update(): void {
    this.#optimizer.step();
  }

  state(): Record<string, Tensor> {
    return this.#parts.state();
  }

  afterRestore(): void {
    this.#parts.afterRestore();
  }

  #computeLoss(): void {
    const { fields, weights, size } = this.batch;
    const { output, outputGrad } = this.#online;
    doubleDqn({
      q: output.rows(0, size),
      nextQ: output.rows(size),
      nextTargetQ: this.#target.output,
      actions: fields.action,
      rewards: fields.reward,
      discounts: this.#settings.policy.gamma,
      sampleWeights: weights,
      gradient: outputGrad,
      tdErrors: this.tdErrors,
      loss: this.metrics.of('tdLoss'),
    });
  }
}
