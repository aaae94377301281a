import {
  ArgumentError,
  type Bounds,
  expectArray,
  expectNumber,
  expectOptions,
  expectTensor,
  fill,
  Resource,
  refuse,
  type Setting,
  type Stateful,
  type Tensor,
} from '@warpline/cuda-core';
import { addon } from './addon.ts';
import { layersOf, reserveLabels } from './fault-labels.ts';
import type { StateCopy } from './layer-state.ts';
import { expectMembers } from './members.ts';
import {
  encodeScalar,
  encodeSchedule,
  type MemberSchedule,
  type MemberValues,
  type NativeScalar,
  type NativeSchedule,
  type SettingContext,
} from './schedule.ts';
import { encodeTarget, type NativeTarget, type TargetOptions } from './target-update.ts';
import type { Trainable } from './trainable.ts';
import { Variable } from './variable.ts';
import { FlatWeights } from './weights.ts';

type Matrix = Tensor<'f32'>;

/** `Group` in native/adamw.h. */
interface NativeGroup extends Record<'weights' | 'gradients' | 'firstMoments' | 'secondMoments', Matrix> {
  readonly learningRate: NativeSchedule;
  readonly weightDecay: number;
  readonly target?: NativeTarget;
  readonly layerEnds: Tensor<'i64'>;
  readonly firstLabel: number;
}

/** `AdamW` in native/adamw.h. */
interface NativeAdamW extends Record<`${'oneMinus' | 'log'}Beta${1 | 2}`, number> {
  readonly steps: Tensor<'u32'>;
  readonly skipped: Tensor<'u32'>;
  readonly gradientNorm: Matrix;
  readonly epsilon: number;
  readonly clipNorm: NativeScalar;
  readonly firstLabel: number;
  readonly labels: number;
}

/** `AdamWStep` in native/adamw.h. */
interface NativeAdamWStep {
  readonly optimizer: NativeAdamW;
  readonly groups: readonly NativeGroup[];
  readonly layerState: readonly (readonly StateCopy[])[];
}

const runStep = addon.operation<NativeAdamWStep>('AdamW.step');
const MAX_GROUPS = addon.constant('maxGroups');

/** One of an optimizer's models, with options that replace the optimizer's own. */
export interface ParameterGroup extends Pick<AdamWOptions, 'learningRate' | 'weightDecay' | 'target'> {
  /** The model to update. */
  readonly model: Trainable;
}

/** Options of `AdamW`. */
export interface AdamWOptions {
  /** A number, a schedule or a tensor. With members, each may have its own. The default is 0.001. */
  readonly learningRate?: MemberSchedule;
  /**
   * Each step multiplies every weight by `1 - learningRate × weightDecay`. The default is 0.01. It does not apply to
   * a Variable, unless it is given in that Variable's group.
   */
  readonly weightDecay?: number;
  /**
   * Scales the gradients down if the L2 norm of all models' gradients exceeds this. Each member has its own norm,
   * and may have its own limit. By default there is no clipping.
   */
  readonly clipNorm?: MemberValues;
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
const GROUP_KEYS = ['model', 'learningRate', 'weightDecay', 'target'] as const;
// These bounds are safely within the range of f32.
const [TINY, HUGE] = [1e-30, 1e30];

const expectClipNorm = (label: string, value: unknown): number =>
  value === Infinity ? value : expectNumber(label, value, { above: 0 });

function expectSharedNumber(label: string, value: unknown, bounds: Bounds): number {
  if (Array.isArray(value))
    refuse(label, 'one number (only learningRate and clipNorm can be per member)', value);
  return expectNumber(label, value, bounds);
}

/** Gives each model its group, with the optimizer's options where it has none of its own. */
function groupsOf(
  models: Trainable | readonly (Trainable | ParameterGroup)[],
  options: AdamWOptions,
): ParameterGroup[] {
  const entries = Array.isArray(models) ? expectArray('AdamW: models', models, 'models') : [models];
  if (entries.length === 0 || entries.length > MAX_GROUPS) {
    refuse('AdamW: models', `an array of 1 to ${MAX_GROUPS} models`, models);
  }
  if (entries.length > 1 && options.target !== undefined) {
    throw new ArgumentError('AdamW: with several models, give target in a group: { model, target }');
  }
  const { weightDecay: sharedDecay = 0.01 } = options;
  expectSharedNumber('AdamW: weightDecay', sharedDecay, { min: 0, max: HUGE });
  return entries.map((entry) => {
    const isGroup = entry?.weights === undefined && entry?.model !== undefined;
    const group: ParameterGroup = isGroup
      ? expectOptions('AdamW: a group', entry, GROUP_KEYS)
      : { model: entry };
    const { model, learningRate = options.learningRate, target = options.target } = group;
    const { weightDecay = model instanceof Variable ? 0 : sharedDecay } = group;
    return { model, learningRate, weightDecay, target };
  });
}

/** A model's weights or gradients as a matrix with one row per member, or as a vector if it has no members. */
function flatten(label: string, tensor: Matrix, members: number | undefined): Matrix {
  if (members !== undefined && tensor.shape[0] !== members)
    refuse(label, `of shape [${members}, ...]`, tensor);
  if (members !== undefined && tensor.shape.length === 2) return tensor;
  expectTensor(label, tensor, { contiguous: true });
  const shape = members === undefined ? [tensor.size] : [members, tensor.size / members];
  return shape.length === 1 && tensor.shape.length === 1 ? tensor : tensor.reshape(shape);
}

/**
 * Adam with decoupled weight decay. The step count and the schedule are on the device, so `step` can be
 * captured in a graph.
 */
export class AdamW extends Resource implements Stateful {
  /** How many steps have changed the weights. With members, this and the next two have one element for each. */
  readonly steps: Tensor<'u32'>;
  /** How many steps were skipped because of a fault. */
  readonly skipped: Tensor<'u32'>;
  /** The norm of the last step's gradients, before clipping. */
  readonly gradientNorm: Tensor<'f32'>;
  readonly #state: Record<string, Tensor> = {};
  readonly #betas: Record<string, number>;
  readonly #arguments: NativeAdamWStep;

  /**
   * Allocates the first and second moments for one model, or for up to eight, as zeros. Several models share one
   * clipping norm and step count, and must have the same number of members.
   */
  constructor(models: Trainable | readonly (Trainable | ParameterGroup)[], options: AdamWOptions = {}) {
    super();
    const {
      beta1 = 0.9,
      beta2 = 0.999,
      epsilon = 1e-8,
      clipNorm = Infinity,
    } = expectOptions('AdamW: options', options, KNOWN);
    this.#betas = {
      beta1: expectSharedNumber('AdamW: beta1', beta1, { min: 0, below: 1 }),
      beta2: expectSharedNumber('AdamW: beta2', beta2, { min: 0, below: 1 }),
    };
    const groups = groupsOf(models, options);
    if (new Set(groups.map(({ model }) => model)).size < groups.length) {
      throw new ArgumentError('AdamW: a model is listed twice');
    }
    const { device } = expectTensor('AdamW: weights', groups[0].model?.weights);
    const count = expectMembers('AdamW: members', groups[0].model.members);
    const upload = (values: Float32Array): Matrix => this.own(device.from(values));
    const context = { device, members: count === undefined ? undefined : { count, upload } };
    try {
      const encoded = groups.map((group, index) =>
        this.#encodeGroup(group, groups.length > 1 ? `${index}.` : '', context),
      );
      const { firstLabels, ...labels } = reserveLabels(groups.map(({ model }) => model));
      this.steps = this.own(device.tensor('u32', [count ?? 1]));
      this.skipped = this.own(device.tensor('u32', [count ?? 1]));
      this.gradientNorm = this.own(device.tensor('f32', [count ?? 1]));
      const counters = { steps: this.steps, skipped: this.skipped, gradientNorm: this.gradientNorm };
      Object.assign(this.#state, counters);
      const optimizer = {
        ...counters,
        ...labels,
        epsilon: expectSharedNumber('AdamW: epsilon', epsilon, { min: TINY, max: HUGE }),
        clipNorm: encodeScalar('AdamW: clipNorm', clipNorm, context, expectClipNorm),
        oneMinusBeta1: 1 - beta1,
        oneMinusBeta2: 1 - beta2,
        logBeta1: Math.log(beta1),
        logBeta2: Math.log(beta2),
      };
      this.#arguments = {
        optimizer,
        groups: encoded.map(({ group }, index) => ({ ...group, firstLabel: firstLabels[index] })),
        layerState: encoded.map(({ layerState }) => layerState),
      };
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  /** Enqueues one step. If a gradient is not finite, it changes nothing of that member and raises a fault. */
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

  #encodeGroup(
    { model, learningRate = 1e-3, weightDecay, target }: ParameterGroup,
    statePrefix: string,
    context: SettingContext,
  ): { group: Omit<NativeGroup, 'firstLabel'>; layerState: readonly StateCopy[] } {
    const [device, members] = [context.device, context.members?.count];
    const { shape, size } = expectTensor('AdamW: weights', model?.weights, { dtype: 'f32', device });
    expectTensor('AdamW: gradients', model.gradients, { dtype: 'f32', shape, device });
    if (model.members !== members) {
      throw new ArgumentError(
        `AdamW: all models must have the same members, but one has ${members ?? 'none'} and another ${model.members ?? 'none'}`,
      );
    }
    const [firstMoments, secondMoments] = ['firstMoments', 'secondMoments'].map((name) => {
      const { values } = this.own(FlatWeights.allocate(device, size / (members ?? 1), members));
      this.#state[statePrefix + name] = members === undefined ? values.reshape(shape) : values;
      return values;
    });
    const encoded = target === undefined ? undefined : encodeTarget('AdamW: target', target, model);
    const group = {
      weights: flatten('AdamW: weights', model.weights, members),
      gradients: flatten('AdamW: gradients', model.gradients, members),
      firstMoments,
      secondMoments,
      learningRate: encodeSchedule('AdamW: learningRate', learningRate, context, { min: 0, max: HUGE }),
      weightDecay: expectSharedNumber('AdamW: weightDecay', weightDecay, { min: 0, max: HUGE }),
      target: encoded?.target,
      layerEnds: this.own(device.from(BigInt64Array.from(layersOf(model), ({ end }) => BigInt(end)))),
    };
    return { group, layerState: encoded?.layerState ?? [] };
  }
}
