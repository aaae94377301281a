import {
  expectNumber,
  expectOptions,
  expectTensor,
  fill,
  Resource,
  type Setting,
  type Stateful,
  type Tensor,
} from '@warpline/cuda-core';
import { addon } from './addon.ts';
import type { StateCopy } from './layer-state.ts';
import { encodeSchedule, type NativeSchedule, type Schedule } from './schedule.ts';
import { encodeTarget, type NativeTarget, type TargetOptions } from './target-update.ts';

interface Hyperparameters {
  readonly learningRate: NativeSchedule;
  readonly weightDecay: number;
  readonly epsilon: number;
  readonly clipNorm: number;
  readonly oneMinusBeta1: number;
  readonly oneMinusBeta2: number;
  readonly logBeta1: number;
  readonly logBeta2: number;
}

type OptimizerState = Record<'firstMoments' | 'secondMoments' | 'gradientNorm', Tensor<'f32'>> &
  Record<'steps' | 'skipped', Tensor<'u32'>>;

/** `AdamWStep` in native/adamw.h. */
interface NativeAdamWStep {
  readonly optimizer: Trainable & OptimizerState & Hyperparameters & { target?: NativeTarget };
  readonly layerState: readonly StateCopy[];
}

const runStep = addon.operation<NativeAdamWStep>('AdamW.step');

/** A Network, or any weights with their gradients. */
export interface Trainable {
  /** The weights, which each step updates in place. */
  readonly weights: Tensor<'f32'>;
  /** One gradient per weight, which each step reads. */
  readonly gradients: Tensor<'f32'>;
}

/** Options of `AdamW`. */
export interface AdamWOptions {
  /** A number, a schedule or a one-element tensor. The default is 0.001. */
  readonly learningRate?: Schedule;
  /** Each step multiplies every weight by `1 - learningRate × weightDecay`. The default is 0.01. */
  readonly weightDecay?: number;
  /** Scales the gradients down if their global L2 norm exceeds this. By default there is no clipping. */
  readonly clipNorm?: number;
  /** The decay rate of the first moment. The default is 0.9. */
  readonly beta1?: number;
  /** The decay rate of the second moment. The default is 0.999. */
  readonly beta2?: number;
  /** Added to the denominator of the update. The default is 1e-8. */
  readonly epsilon?: number;
  /** A target network to update after each step. */
  readonly target?: TargetOptions;
}

const KNOWN = ['learningRate', 'weightDecay', 'clipNorm', 'beta1', 'beta2', 'epsilon', 'target'] as const;
// These bounds are safely within the range of f32.
const [TINY, HUGE] = [1e-30, 1e30];

function encodeOptions(
  model: Trainable,
  options: AdamWOptions,
  beta1: number,
  beta2: number,
): Hyperparameters {
  const { learningRate = 1e-3, weightDecay = 0.01, epsilon = 1e-8, clipNorm = Infinity } = options;
  const { device } = model.weights;
  return {
    learningRate: encodeSchedule('AdamW: learningRate', learningRate, device, { min: 0, max: HUGE }),
    weightDecay: expectNumber('AdamW: weightDecay', weightDecay, { min: 0, max: HUGE }),
    epsilon: expectNumber('AdamW: epsilon', epsilon, { min: TINY, max: HUGE }),
    clipNorm: clipNorm === Infinity ? clipNorm : expectNumber('AdamW: clipNorm', clipNorm, { above: 0 }),
    oneMinusBeta1: 1 - beta1,
    oneMinusBeta2: 1 - beta2,
    logBeta1: Math.log(beta1),
    logBeta2: Math.log(beta2),
  };
}

/**
 * Adam with decoupled weight decay. The step count and the schedule are on the device, so `step` can be
 * captured in a graph.
 */
export class AdamW extends Resource implements Stateful {
  /** How many steps have changed the weights. */
  readonly steps: Tensor<'u32'>;
  /** How many steps were skipped because of a fault. */
  readonly skipped: Tensor<'u32'>;
  /** The norm of the last step's gradients, before clipping. */
  readonly gradientNorm: Tensor<'f32'>;
  readonly #state: OptimizerState;
  readonly #betas: Record<string, number>;
  readonly #arguments: NativeAdamWStep;

  /** Allocates the first and second moments for the weights of `model`, as zeros. */
  constructor(model: Trainable, options: AdamWOptions = {}) {
    super();
    const weights = expectTensor('AdamW: weights', model?.weights, { dtype: 'f32', contiguous: true });
    const { device, shape } = weights;
    const gradients = expectTensor('AdamW: gradients', model.gradients, {
      dtype: 'f32',
      shape,
      device,
      contiguous: true,
    });
    const { beta1 = 0.9, beta2 = 0.999 } = expectOptions('AdamW: options', options, KNOWN);
    this.#betas = {
      beta1: expectNumber('AdamW: beta1', beta1, { min: 0, below: 1 }),
      beta2: expectNumber('AdamW: beta2', beta2, { min: 0, below: 1 }),
    };
    const encoded = encodeOptions(model, options, beta1, beta2);
    const { target, layerState } =
      options.target === undefined
        ? { target: undefined, layerState: [] }
        : encodeTarget('AdamW: target', options.target, model);
    const moments = this.own(device.tensor('f32', [2, weights.size]));
    const [firstMoments, secondMoments] = [0, 1].map((row) => moments.rows(row, row + 1).reshape(shape));
    this.steps = this.own(device.tensor('u32', [1]));
    this.skipped = this.own(device.tensor('u32', [1]));
    this.gradientNorm = this.own(device.tensor('f32', [1]));
    const { steps, skipped, gradientNorm } = this;
    this.#state = { firstMoments, secondMoments, steps, skipped, gradientNorm };
    this.#arguments = { optimizer: { weights, gradients, ...this.#state, ...encoded, target }, layerState };
  }

  /** Enqueues one step. If a gradient is not finite, it changes no weight or moment and raises a fault. */
  step(): void {
    runStep(this.#arguments);
  }

  /** Enqueues a reset of the moments and counters to zero, which also restarts the schedule. */
  reset(): void {
    for (const tensor of Object.values(this.#state)) fill(tensor, 0);
  }

  state(): Record<string, Tensor> {
    return { ...this.#state };
  }

  settings(): Record<string, Setting> {
    return { ...this.#betas };
  }
}
