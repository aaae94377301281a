// A buffer's device memory, in the forms that the native operations and saved files take.
import {
  type Device,
  type DType,
  Random,
  Resource,
  type Seed,
  type Tensor,
  zeroIfAbsent,
} from '@warpline/cuda-core';
import { SumTree } from '@warpline/per-tree';
import { addon } from './addon.ts';
import type { Layout } from './layout.ts';
import type { Episodes, Field, Frames, Priorities, Ring, SlotOptions } from './operations.ts';

const COUNTERS = addon.constant('counters');
const EPOCH_COUNTERS = addon.constant('epochCounters');
const SIZE_COUNTER = addon.constant('sizeCounter');
const GAP_COUNTER = addon.constant('gapCounter');

/** The number of rows, given the ring's counters. */
export const rowsHeld = (counters: BigUint64Array): number =>
  Number(counters[SIZE_COUNTER] - counters[GAP_COUNTER]);

// A field that has memory of its own. `own` and `next` are places among all of the buffer's fields.
interface StoredField extends Omit<Field, 'tensor' | 'next'> {
  readonly own: number;
  readonly next: number;
}

function storedFieldsOf(layout: Layout, rings: Readonly<Record<string, Tensor>>): StoredField[] {
  const { fields, terminated, boundaries, nStep } = layout;
  const endFlags = boundaries.filter(({ kind }) => kind !== 'start').map(({ name }) => name);
  const ofLastStep = [terminated, ...endFlags, ...(nStep?.next ?? [])];
  return fields.flatMap(({ name, holdsFrames, padsWithZeros, stack = 1, scale = 1, nextOf }, own) => {
    if (nextOf !== undefined) return [];
    const [next, fromLastStep] = [
      fields.findIndex((other) => other.nextOf === name),
      ofLastStep.includes(name),
    ];
    return { own, next, ring: rings[name], holdsFrames, padsWithZeros, stack, scale, fromLastStep };
  });
}

function episodesOf({ terminated, boundaries }: Layout, storedNames: readonly string[]): Episodes {
  const flagOf = (name: string, kind?: string): Episodes['boundaries'][number] => ({
    field: storedNames.indexOf(name),
    marksStart: kind === 'start',
    isInverted: kind === 'continuation',
  });
  return {
    terminated: terminated === undefined ? undefined : flagOf(terminated),
    boundaries: boundaries.map(({ name, kind }) => flagOf(name, kind)),
  };
}

/** Allocates everything at once. */
export class Storage extends Resource {
  readonly random: Random;
  readonly ring: Ring;
  /** Each stored field's rows or frames, by name. */
  readonly rings: Record<string, Tensor> = Object.create(null);
  readonly frames: Frames | undefined;
  readonly episodes: Episodes;
  readonly tree: SumTree | undefined;
  readonly priorities: Priorities | undefined;
  /** How `sample` chooses slots. */
  readonly sampling: SlotOptions;
  readonly state: Record<string, Tensor>;
  readonly #fields: StoredField[];

  constructor(device: Device, layout: Layout, seed: Seed | undefined) {
    super();
    const { capacity, envs, frames, length = 1, prioritized, shuffled, coverStarts } = layout;
    const stored = layout.fields.filter(({ nextOf }) => nextOf === undefined);
    const zeros = <D extends DType>(dtype: D, ...shape: number[]): Tensor<D> =>
      this.own(device.tensor(dtype, shape));
    try {
      this.random = this.own(new Random(device, seed, 'replay-buffer'));
      const leavesGaps = envs > 1 || frames !== undefined;
      this.ring = {
        counters: zeros('u64', COUNTERS),
        slotFlags: zeros('u8', capacity),
        capacity,
        envs,
        length,
        leavesGaps,
      };
      for (const { name, store, shape, holdsFrames } of stored) {
        this.rings[name] = zeros(store, frames && holdsFrames ? frames.count : capacity, ...shape);
      }
      this.frames = frames && { ...frames, links: zeros('u64', capacity) };
      const trackMinimum = prioritized?.normalize === 'buffer-max';
      // The tree's own generator is never used, so it must not take one of the device's default streams.
      this.tree = prioritized && this.own(new SumTree(device, { capacity, seed: 0, trackMinimum }));
      this.priorities = this.tree && {
        tree: this.tree.storage,
        largest: this.own(device.from(Float32Array.of(1, 0))),
        deferred: length > 1 ? zeros('f32', capacity) : undefined,
      };
      this.sampling = {
        byPriority: this.tree && prioritized && { tree: this.tree.storage, ...prioritized },
        epochs: shuffled ? { counters: zeros('u64', EPOCH_COUNTERS) } : undefined,
        coversStarts: coverStarts,
      };
    } catch (error) {
      this.dispose();
      throw error;
    }
    this.#fields = storedFieldsOf(layout, this.rings);
    this.episodes = episodesOf(
      layout,
      stored.map(({ name }) => name),
    );
    this.state = this.#nameState();
  }

  /** Pairs the rings with a tensor for each of the buffer's fields. An added row holds one frame of a stack. */
  pair(tensors: readonly Tensor[], direction: 'add' | 'gather'): Field[] {
    return this.#fields.map(
      ({ own, next, ring, holdsFrames, padsWithZeros, stack, scale, fromLastStep }) => ({
        ring,
        tensor: tensors[own],
        next: next < 0 ? undefined : tensors[next],
        holdsFrames,
        padsWithZeros,
        stack: direction === 'add' ? 1 : stack,
        scale,
        fromLastStep,
      }),
    );
  }

  // Files saved by version 0.1 lack the tensors that are marked here.
  #nameState(): Record<string, Tensor> {
    const { ring, priorities, frames } = this;
    const { epochs } = this.sampling;
    return {
      ...Object.fromEntries(Object.entries(this.rings).map(([name, tensor]) => [`fields.${name}`, tensor])),
      counters: ring.counters.rows(0, GAP_COUNTER),
      gaps: zeroIfAbsent(ring.counters.rows(GAP_COUNTER)),
      slotFlags: zeroIfAbsent(ring.slotFlags),
      random: this.random.counter,
      ...(frames && { frameLinks: frames.links }),
      ...(epochs && { epoch: zeroIfAbsent(epochs.counters) }),
      ...(priorities && {
        priorities: this.tree?.priorities,
        largestPriority: priorities.largest.rows(0, 1),
        previousLargestPriority: zeroIfAbsent(priorities.largest.rows(1)),
      }),
      ...(priorities?.deferred && { deferredPriorities: zeroIfAbsent(priorities.deferred) }),
    };
  }
}
