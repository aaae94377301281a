import type { DType, Seed } from '@warpline/cuda-core';

/** One named part of a row. */
export interface Field {
  /** The type of its elements, as added and, without `scale`, as gathered. */
  readonly dtype: DType;
  /** The shape of one row, or of one frame with `stack`. The default is a scalar. */
  readonly shape?: readonly number[];
  /** Keeps an f32 field in 16 bits. It is still added and gathered as f32. */
  readonly store?: 'bf16' | 'f16';
  /** Gathers a u8 field as f32, multiplied by this, such as `1 / 255`. */
  readonly scale?: number;
  /** Each row adds one frame, and a batch holds this many of the episode's latest frames, oldest first. */
  readonly stack?: number;
  /** What a stack holds before its episode's start: the first frame again, which is the default, or zeros. */
  readonly padding?: 'repeat' | 'zeros';
}

// Any string. The literal makes TypeScript infer the name itself, and not just `string`.
type FieldName = '' | (string & {});

/** The next observation. It takes no room, because it is the following row's value of another field. */
export interface NextField {
  /** That field, whose dtype, shape and other options this one shares. */
  readonly nextOf: FieldName;
}

/** A buffer's fields, by name. */
export type Fields = Readonly<Record<string, Field | NextField>>;

type Declared<F extends Fields, Name extends keyof F> = F[Name] extends NextField
  ? Extract<F[Name]['nextOf'] extends keyof F ? F[F[Name]['nextOf']] : F[keyof F], Field>
  : Extract<F[Name], Field>;

type Scaled<Own extends Field> = Own extends { readonly scale: number } ? 'f32' : Own['dtype'];

/** The dtype in which a field is added. */
export type AddedType<F extends Fields, Name extends keyof F> = Declared<F, Name>['dtype'];

/** The dtype in which a batch holds a field. */
export type GatheredType<F extends Fields, Name extends keyof F> = Scaled<Declared<F, Name>>;

/** Beta changes linearly over `steps` calls of `sample`, and then stays at `to`. */
export interface BetaSchedule {
  /** 0.4 by default. */
  readonly from?: number;
  /** 1 by default. */
  readonly to?: number;
  /** 100,000 by default. */
  readonly steps?: number;
}

/** How TD errors become priorities, and priorities become weights. */
export interface PriorityOptions {
  /** From 0 (uniform) to 1 (in proportion to the error). 0.6 by default. */
  readonly alpha?: number;
  /** Added to each error, so that every row can be drawn. 1e-6 by default. */
  readonly epsilon?: number;
  /** From 0 (every weight is 1) to 1 (the sampling bias is fully corrected): a constant or a schedule. */
  readonly beta?: number | BetaSchedule;
  /** Divides the weights by the batch's largest (the default), the batch's mean or the whole buffer's largest. */
  readonly normalize?: 'batch-max' | 'batch-mean' | 'buffer-max';
}

/** Returns over up to `n` steps. The other keys name the fields involved. */
export interface NStepOptions<Name extends string = string> {
  /** The most rewards that a return sums. */
  readonly n: number;
  /** The discount for one step, from 0 to 1. */
  readonly gamma: number;
  /** The scalar field that holds a step's reward. */
  readonly reward: Name;
  /** The field that is non-zero on a terminal step, after which there is no more reward. */
  readonly terminated?: Name;
  /** The field that is non-zero where an episode was cut off, for example by a time limit. */
  readonly truncated?: Name;
  /**
   * The fields that describe the state after a step. A batch holds those of the return's last step. A `nextOf`
   * field is always one of them. Without such a field, this option is required.
   */
  readonly next?: Name | readonly Name[];
}

/** Each draw is up to `length` steps of one episode. The flags default to those of `nStep`. */
export interface SequenceOptions<Name extends string = string> {
  /** The steps in a draw. */
  readonly length: number;
  /** Also draws shorter sequences at an episode's start, so that its first steps come as often as the others. */
  readonly coverStarts?: boolean;
  /** The field that is non-zero on a terminal step, after which there is no more reward. */
  readonly terminated?: Name;
  /** The field that is non-zero where an episode was cut off. */
  readonly truncated?: Name;
}

/** Options of `new ReplayBuffer`. */
export interface ReplayOptions<F extends Fields = Fields, N = NStepOptions, S = SequenceOptions> {
  /** The number of rows, over all environments. It is a multiple of `envs`, below 2^31. */
  readonly capacity: number;
  /** The parts of a row, by name. The types of `add` and of batches follow from them. */
  readonly fields: F;
  /** Seeds the draws. Without it, each buffer on a device gets a random stream of its own. */
  readonly seed?: Seed;
  /** The number of environments. Each added step has one row for each. 1 by default. */
  readonly envs?: number;
  /** Draws by priority instead of uniformly. `true` takes every default. */
  readonly prioritized?: boolean | PriorityOptions;
  /** Draws without replacement: successive batches run through every row once, in a new order each time. */
  readonly shuffled?: boolean;
  /** Gives batches `returns` and `discounts` over several steps. */
  readonly nStep?: N & NStepOptions<NoInfer<keyof F> & string>;
  /** Draws sequences of consecutive steps instead of single rows. */
  readonly sequence?: S & SequenceOptions<NoInfer<keyof F> & string>;
}
