// Checks a buffer's options, and fills in their defaults.
import {
  ArgumentError,
  expectArray,
  expectBoolean,
  expectChoice,
  expectInteger,
  expectNumber,
  expectOptions,
  refuse,
} from '@warpline/cuda-core';
import { type EpisodeFlags, episodeFlagsOf, scalarName } from './episode-flags.ts';
import { type FieldLayout, type FramesLayout, fieldsOf, framesOf } from './fields.ts';
import type {
  BetaSchedule,
  NStepOptions,
  PriorityOptions,
  ReplayOptions,
  SequenceOptions,
} from './options.ts';

const UNIT_INTERVAL = { min: 0, max: 1 };

/** The priority options with their defaults filled in. */
export interface PriorityLayout {
  readonly alpha: number;
  readonly epsilon: number;
  readonly beta: Required<BetaSchedule>;
  readonly normalize: NonNullable<PriorityOptions['normalize']>;
}

/** A buffer's checked options. */
export interface Layout extends EpisodeFlags {
  readonly capacity: number;
  readonly envs: number;
  readonly fields: readonly FieldLayout[];
  readonly frames?: FramesLayout;
  readonly prioritized?: PriorityLayout;
  readonly shuffled: boolean;
  readonly coverStarts: boolean;
  readonly nStep?: {
    readonly n: number;
    readonly gamma: number;
    readonly reward: string;
    readonly next: string[];
  };
  /** The steps in a sequence, if draws are sequences. */
  readonly length?: number;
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
  const given = expectOptions(label, prioritized === true ? {} : prioritized, [
    'alpha',
    'epsilon',
    'beta',
    'normalize',
  ]);
  const { alpha = 0.6, epsilon = 1e-6, beta = {}, normalize = 'batch-max' } = given;
  return {
    alpha: expectNumber(`${label}.alpha`, alpha, UNIT_INTERVAL),
    epsilon: expectNumber(`${label}.epsilon`, epsilon, { min: 0 }),
    beta: betaOf(beta),
    normalize: expectChoice(`${label}.normalize`, normalize, ['batch-max', 'batch-mean', 'buffer-max']),
  };
}

function nStepOf(nStep: NStepOptions, fields: readonly FieldLayout[]): Layout['nStep'] {
  const label = 'ReplayBuffer: nStep';
  const keys = ['n', 'gamma', 'reward', 'terminated', 'truncated', 'next'] as const;
  const implied = fields.some(({ nextOf }) => nextOf !== undefined) ? [] : undefined;
  const { n, gamma, reward, next = implied } = expectOptions(label, nStep, keys);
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
  const { length } = expectOptions('ReplayBuffer: sequence', sequence, [
    'length',
    'coverStarts',
    'terminated',
    'truncated',
  ]);
  return expectInteger('ReplayBuffer: sequence.length', length, { min: 1, max: steps });
}

function samplingOf(options: ReplayOptions): Pick<Layout, 'prioritized' | 'shuffled' | 'coverStarts'> {
  const { shuffled = false, sequence: { coverStarts = false } = {} } = options;
  expectBoolean('ReplayBuffer: shuffled', shuffled);
  expectBoolean('ReplayBuffer: sequence.coverStarts', coverStarts);
  const prioritized = prioritiesOf(options.prioritized);
  const ways = Object.entries({ prioritized, shuffled, 'sequence.coverStarts': coverStarts });
  const [first, second] = ways.filter(([, isOn]) => isOn).map(([name]) => name);
  if (second) {
    throw new ArgumentError(
      `ReplayBuffer: ${first} and ${second} cannot be combined, since each decides how often a row is drawn`,
    );
  }
  return { prioritized, shuffled, coverStarts };
}

/** Checks the options, and throws an ArgumentError at the first that is wrong. */
export function layoutOf(options: ReplayOptions): Layout {
  const keys = [
    'capacity',
    'fields',
    'seed',
    'envs',
    'prioritized',
    'shuffled',
    'nStep',
    'sequence',
  ] as const;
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
    frames: framesOf(fields, capacity, envs),
    ...samplingOf(options),
    nStep: nStep === undefined ? undefined : nStepOf(nStep, fields),
    ...episodeFlagsOf(fields, options),
  };
}
