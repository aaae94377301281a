// The native operations. Each interface mirrors the struct of the same name in native/.
import type { Tensor } from '@warpline/cuda-core';
import type { TreeStorage } from '@warpline/per-tree';
import { addon } from './addon.ts';
import type { PriorityLayout } from './layout.ts';

export interface Ring {
  counters: Tensor<'u64'>;
  slotFlags: Tensor<'u8'>;
  capacity: number;
  envs: number;
  length: number;
  leavesGaps: boolean;
}

export interface Priorities {
  tree: TreeStorage;
  largest: Tensor<'f32'>;
  deferred?: Tensor<'f32'>;
}

export interface Frames {
  links: Tensor<'u64'>;
  count: number;
  maxStack: number;
}

interface Flag {
  field: number;
  marksStart: boolean;
  isInverted: boolean;
}

export interface Episodes {
  terminated?: Flag;
  boundaries: Flag[];
}

type PriorityFormula = Pick<PriorityLayout, 'alpha' | 'epsilon'>;

export interface Field {
  ring: Tensor;
  tensor: Tensor;
  next?: Tensor;
  holdsFrames: boolean;
  padsWithZeros: boolean;
  stack: number;
  scale: number;
  fromLastStep: boolean;
}

interface Add {
  ring: Ring;
  fields: Field[];
  rows: number;
  keep?: Tensor;
  priorities?: Priorities;
  errors?: { values: Tensor; formula: PriorityFormula };
  frames?: Frames;
  episodes: Episodes;
}

interface StepOptions {
  n: number;
  episodes: Episodes;
  frames?: Frames;
  nStep?: { rewards: Tensor; gamma: number; returns: Tensor<'f32'>; discounts: Tensor<'f32'> };
  sequences?: { lengths: Tensor<'i32'>; mask: Tensor<'f32'> };
}

/** The part of a `BatchDraw` that says where its slots come from. With none set, they are drawn uniformly. */
export interface SlotOptions {
  given?: Tensor;
  byPriority?: { tree: TreeStorage } & Pick<PriorityLayout, 'beta' | 'normalize'>;
  epochs?: { counters: Tensor<'u64'> };
  coversStarts: boolean;
}

interface BatchDraw extends SlotOptions {
  ring: Ring;
  counter: Tensor<'u64'>;
  writtenAtDraw: Tensor;
  indices: Tensor<'i32'>;
  weights: Tensor<'f32'>;
  steps: StepOptions;
}

export interface Sample {
  batch: BatchDraw;
  fields: Field[];
}

interface UpdatePriorities {
  ring: Ring;
  priorities: Priorities;
  writtenAtDraw: Tensor;
  indices: Tensor;
  errors: Tensor;
  formula: PriorityFormula;
  diversity?: { health: Tensor<'f32'> | number; actions: Tensor; below: number; strength: number };
}

export const runAdd = addon.operation<Add>('ReplayBuffer.add');
export const runEndEpisodes = addon.operation<{ ring: Ring }>('ReplayBuffer.endEpisodes');
export const runClear = addon.operation<{ ring: Ring; priorities?: Priorities }>('ReplayBuffer.clear');
export const runSample = addon.operation<Sample>('ReplayBuffer.sample');
export const runGather = addon.operation<Sample>('ReplayBuffer.gather');
export const runUpdate = addon.operation<UpdatePriorities>('ReplayBuffer.updatePriorities');
