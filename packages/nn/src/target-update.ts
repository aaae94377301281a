import {
  ArgumentError,
  expectBoolean,
  expectInteger,
  expectNumber,
  expectOptions,
  Resource,
  refuse,
  type Stateful,
  type Tensor,
} from '@warpline/cuda-core';
import { addon } from './addon.ts';
import { type StateCopy, stateCopies } from './layer-state.ts';
import { expectSameLayers, layerGraphOf, Network } from './network.ts';
import { MAX_STEPS } from './schedule.ts';

/** `Target` in native/target_update.h. */
export interface NativeTarget {
  readonly weights: Tensor<'f32'>;
  readonly rate: number;
  readonly every: number;
  readonly average: boolean;
}

/** `TargetStep` in native/target_update.h. */
interface NativeTargetUpdate {
  readonly update: { live: Tensor<'f32'>; target: NativeTarget; steps: Tensor<'u32'> };
  readonly layerState: readonly StateCopy[];
}

const updateTarget = addon.operation<NativeTargetUpdate>('TargetUpdate.step');

/**
 * How a target network follows the live one: `target += rate × (live - target)`. Each update also copies the
 * custom layers' state exactly, since counters and derived values cannot be averaged.
 */
export interface TargetOptions {
  /** The target network, usually from `clone()`. */
  readonly network: Network;
  /** The interpolation rate, often called tau. The default is 1, an exact copy. */
  readonly rate?: number;
  /** Updates only on steps that are multiples of this. The default is 1. */
  readonly every?: number;
  /**
   * Makes update n use the rate `max(1 / n, rate)`. The first updates are then a plain mean, in which the
   * target's initial weights play no part.
   */
  readonly average?: boolean;
}

/** Checks the options, and converts them to their native form. */
export function encodeTarget(
  label: string,
  options: TargetOptions,
  live: unknown,
): { target: NativeTarget; layerState: StateCopy[] } {
  if (!(live instanceof Network)) return refuse(`${label}: the live model`, 'a Network', live);
  const known = ['network', 'rate', 'every', 'average'] as const;
  const { network, rate = 1, every = 1, average = false } = expectOptions(label, options, known);
  if (network === live) throw new ArgumentError(`${label}.network must be a clone, not the network itself`);
  if (average && options.rate === undefined) refuse(`${label}.rate`, 'given when average is true', undefined);
  const target = {
    weights: expectSameLayers(`${label}.network`, network, live).weights,
    rate: expectNumber(`${label}.rate`, rate, { min: 0, max: 1 }),
    every: expectInteger(`${label}.every`, every, { min: 1, max: MAX_STEPS }),
    average: expectBoolean(`${label}.average`, average),
  };
  return { target, layerState: stateCopies(layerGraphOf(live), layerGraphOf(network)) };
}

/**
 * Soft, hard and averaging updates of a target network. `AdamW`'s `target` option does the same within the
 * optimizer's own kernel.
 */
export class TargetUpdate extends Resource implements Stateful {
  /** How many steps it has taken. */
  readonly steps: Tensor<'u32'>;
  readonly #arguments: NativeTargetUpdate;

  /** Makes `options.network` follow `live`. */
  constructor(live: Network, options: TargetOptions) {
    super();
    const { target, layerState } = encodeTarget('TargetUpdate: options', options, live);
    this.steps = this.own(live.device.tensor('u32', [1]));
    this.#arguments = { update: { live: live.weights, target, steps: this.steps }, layerState };
  }

  /** Enqueues one step. */
  step(): void {
    updateTarget(this.#arguments);
  }

  state(): Record<string, Tensor> {
    return { steps: this.steps };
  }
}
