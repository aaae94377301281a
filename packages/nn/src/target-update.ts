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
import { chainOf, expectTwin, Network } from './network.ts';
import { MOST_STEPS } from './schedule.ts';

/** `Target` in native/target_update.h. */
export interface NativeTarget {
  readonly weights: Tensor<'f32'>;
  readonly rate: number;
  readonly every: number;
  readonly average: boolean;
}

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
  /** The follower, usually from `clone()`. */
  readonly network: Network;
  /** By default 1, an exact copy. */
  readonly rate?: number;
  /** Moves it only on steps that are multiples of this. By default 1. */
  readonly every?: number;
  /** Makes update n use `max(1 / n, rate)`: a plain mean at first, so the starting weights are forgotten. */
  readonly average?: boolean;
}

/** Checks the options, and returns them as native/target_update.h takes them. */
export function encodeTarget(
  label: string,
  options: TargetOptions,
  live: unknown,
): { target: NativeTarget; layerState: StateCopy[] } {
  if (!(live instanceof Network)) return refuse(`${label}: what it follows`, 'a Network', live);
  const known = ['network', 'rate', 'every', 'average'] as const;
  const { network, rate = 1, every = 1, average = false } = expectOptions(label, options, known);
  if (network === live) throw new ArgumentError(`${label}.network must be a clone, not the network itself`);
  if (average && options.rate === undefined) refuse(`${label}.rate`, 'given, for an average', undefined);
  const target = {
    weights: expectTwin(`${label}.network`, network, live).weights,
    rate: expectNumber(`${label}.rate`, rate, { min: 0, max: 1 }),
    every: expectInteger(`${label}.every`, every, { min: 1, max: MOST_STEPS }),
    average: expectBoolean(`${label}.average`, average),
  };
  return { target, layerState: stateCopies(chainOf(live), chainOf(network)) };
}

/** Soft, hard and averaging updates on their own. `AdamW`'s `target` option does the same without a launch. */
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
