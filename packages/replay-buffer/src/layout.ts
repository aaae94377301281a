// Checks a buffer's options, and fills in their defaults.
import {
  DTYPES,
  type DType,
  expectArray,
  expectChoice,
  expectInteger,
  expectNumber,
  expectOptions,
  expectShape,
  refuse,
  sizeOf,
} from '@warpline/cuda-core';
import { addon } from './addon.ts';
import { type EpisodeFlags, episodeFlagsOf, scalarName } from './episode-flags.ts';
import type { BetaSchedule, Field, Fields, NStepOptions, ReplayOptions, SequenceOptions } from './options.ts';

const MAX_FIELDS = addon.constant('maxFields');
const MAX_ELEMENTS_IN_DRAW = addon.constant('maxElementsInDraw');
const UNIT_INTERVAL = { min: 0, max: 1 };

/** A field with its defaults filled in. */
export interface FieldLayout {
  readonly name: string;
  readonly dtype: DType;
  readonly store: DType;
  readonly shape: readonly number[];
  /** Elements in one row. */
  readonly size: number;
}

/** The priority options with their defaults filled in. */
export interface PriorityLayout {
  readonly alpha: number;
  readonly epsilon: number;
  readonly beta: Required<BetaSchedule>;
}

/** A buffer's checked options. */
export interface Layout extends EpisodeFlags {
  readonly capacity: number;
  readonly envs: number;
  readonly fields: readonly FieldLayout[];
  readonly prioritized?: PriorityLayout;
  readonly nStep?: {
    readonly n: number;
    readonly gamma: number;
    readonly reward: string;
    readonly next: string[];
  };
  /** The steps in a sequence, if draws are sequences. */
  readonly length?: number;
}

function fieldOf(name: string, field: Field, length: number): FieldLayout {
  const label = `ReplayBuffer: fields.${name}`;
  const { dtype, shape: given = [], store } = expectOptions(label, field, ['dtype', 'shape', 'store']);
  expectChoice(`${label}.dtype`, dtype, DTYPES);
  const shape = expectShape(`${label}.shape`, given);
  const [size, maxSize] = [sizeOf(shape), Math.floor(MAX_ELEMENTS_IN_DRAW / length)];
  if (size < 1 || size > maxSize) refuse(`${label}.shape`, `a shape with 1 to ${maxSize} elements`, shape);
  if (store !== undefined) {
    expectChoice(`${label}.store`, store, ['bf16', 'f16']);
    if (dtype !== 'f32') refuse(`${label}.dtype`, `f32, to be stored as ${store}`, dtype);
  }
  return { name, dtype, store: store ?? dtype, shape, size };
}

function fieldsOf(fields: Fields, length: number): FieldLayout[] {
  const entries =
    typeof fields === 'object' && fields !== null && !Array.isArray(fields) ? Object.entries(fields) : [];
  if (entries.length < 1 || entries.length > MAX_FIELDS) {
    refuse('ReplayBuffer: fields', `an object with 1 to ${MAX_FIELDS} named fields`, fields);
  }
  return entries.map(([name, field]) => fieldOf(name, field, length));
}

function betaOf(beta: number | BetaSchedule): Required<BetaSchedule> {
  const label = 'ReplayBuffer: prioritized.beta';
  if (typeof beta === 'number') return { from: expectNumber(label, beta, UNIT_INTERVAL), to: beta, steps: 1 };
  const { from = 0.4, to = 1, steps = 100_000 } = expectOptions(label, beta, ['from', 'to', 'steps']);
  return {
    from: expectNumber(`${label}.from`, from, UNIT_INTERVAL),
    to: expectNumber(`${label}.to`, to, UNIT_INTERVAL),
    steps: expectInteger(`${label}.steps`, steps, { min: 1 }),
  };
}

function prioritiesOf(prioritized: ReplayOptions['prioritized']): PriorityLayout | undefined {
  if (prioritized === undefined || prioritized === false) return undefined;
  const label = 'ReplayBuffer: prioritized';
  const given = expectOptions(label, prioritized === true ? {} : prioritized, ['alpha', 'epsilon', 'beta']);
  const { alpha = 0.6, epsilon = 1e-6, beta = {} } = given;
  return {
    alpha: expectNumber(`${label}.alpha`, alpha, UNIT_INTERVAL),
    epsilon: expectNumber(`${label}.epsilon`, epsilon, { min: 0 }),
    beta: betaOf(beta),
  };
}

function nStepOf(nStep: NStepOptions, fields: readonly FieldLayout[]): Layout['nStep'] {
  const label = 'ReplayBuffer: nStep';
  const keys = ['n', 'gamma', 'reward', 'terminated', 'truncated', 'next'] as const;
  const { n, gamma, reward, next } = expectOptions(label, nStep, keys);
  const names = fields.map(({ name }) => name);
  return {
    n: expectInteger(`${label}.n`, n, { min: 1, below: 2 ** 31 }),
    gamma: expectNumber(`${label}.gamma`, gamma, UNIT_INTERVAL),
    reward: scalarName('nStep.reward', reward, fields),
    next: (Array.isArray(next) ? expectArray(`${label}.next`, next, 'field names') : [next]).map((name) =>
      expectChoice(`${label}.next`, name, names),
    ),
  };
}

function lengthOf(sequence: SequenceOptions, steps: number): number {
  const { length } = expectOptions('ReplayBuffer: sequence', sequence, ['length', 'terminated', 'truncated']);
  return expectInteger('ReplayBuffer: sequence.length', length, { min: 1, max: steps });
}

/** Checks the options, and throws an ArgumentError at the first that is wrong. */
export function layoutOf(options: ReplayOptions): Layout {
  const keys = ['capacity', 'fields', 'seed', 'envs', 'prioritized', 'nStep', 'sequence'] as const;
  const { capacity, envs = 1, nStep, sequence } = expectOptions('ReplayBuffer: options', options, keys);
  expectInteger('ReplayBuffer: capacity', capacity, { min: 1, below: 2 ** 31 });
  expectInteger('ReplayBuffer: envs', envs, { min: 1 });
  if (capacity % envs !== 0) refuse('ReplayBuffer: capacity', `a multiple of envs (${envs})`, capacity);
  const length = sequence === undefined ? undefined : lengthOf(sequence, capacity / envs);
  const fields = fieldsOf(options.fields, length ?? 1);
  return {
    capacity,
    envs,
    fields,
    length,
    prioritized: prioritiesOf(options.prioritized),
    nStep: nStep === undefined ? undefined : nStepOf(nStep, fields),
    ...episodeFlagsOf(fields, options),
  };
}
