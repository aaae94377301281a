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
import { encodeSchedule, type Schedule } from './schedule.ts';
import { encodeTarget, type TargetOptions } from './target-update.ts';

const runStep = addon.operation('AdamW.step');

/** A Network, or any weights with their gradients. */
export interface Trainable {
  /** Changed in place by each step. */
  readonly weights: Tensor<'f32'>;
  /** One for each weight, read by each step. */
  readonly gradients: Tensor<'f32'>;
}

/** What `new AdamW` takes. */
export interface AdamWOptions {
  /** By default 0.001. */
  readonly learningRate?: Schedule;
  /** Each step multiplies every weight by `1 - learningRate × weightDecay`. By default 0.01. */
  readonly weightDecay?: number;
  /** Gradients whose norm, all together, is above this are scaled down to it. By default none are. */
  readonly clipNorm?: number;
  /** By default 0.9. */
  readonly beta1?: number;
  /** By default 0.999. */
  readonly beta2?: number;
  /** By default 1e-8. */
  readonly epsilon?: number;
  /** A network that follows the new weights after each step. */
  readonly target?: TargetOptions;
}

const KNOWN = ['learningRate', 'weightDecay', 'clipNorm', 'beta1', 'beta2', 'epsilon', 'target'] as const;
// Safely inside what an f32 holds.
const [TINY, HUGE] = [1e-30, 1e30];

function encodeOptions(model: Trainable, options: AdamWOptions, beta1: number, beta2: number): object {
  const { learningRate = 1e-3, weightDecay = 0.01, epsilon = 1e-8, clipNorm = Infinity } = options;
  const { device } = model.weights;
  return {
    learningRate: encodeSchedule('AdamW: learningRate', learningRate, device, { min: 0, max: HUGE }),
    weightDecay: expectNumber('AdamW: weightDecay', weightDecay, { min: 0, max: HUGE }),
    epsilon: expectNumber('AdamW: epsilon', epsilon, { min: TINY, max: HUGE }),
    clipNorm: clipNorm === Infinity ? clipNorm : expectNumber('AdamW: clipNorm', clipNorm, { above: 0 }),
    firstRate: 1 - beta1,
    secondRate: 1 - beta2,
    logBeta1: Math.log(beta1),
    logBeta2: Math.log(beta2),
  };
}

/** Adam with decoupled weight decay. Its step count and schedule live on the device, so a graph can repeat it. */
export class AdamW extends Resource implements Stateful {
  /** How many steps have changed the weights. */
  readonly steps: Tensor<'u32'>;
  /** How many steps were refused, each with a fault. */
  readonly skipped: Tensor<'u32'>;
  /** The norm of the last step's gradients, before clipping. */
  readonly gradientNorm: Tensor<'f32'>;
  readonly #state: Record<string, Tensor>;
  readonly #betas: Record<string, number>;
  readonly #arguments: Record<string, unknown>;

  /** Allocates both moments for `model`'s weights, at zero. */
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

  /** Enqueues the clearing of its moments and counts, which also starts its schedule again. */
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
