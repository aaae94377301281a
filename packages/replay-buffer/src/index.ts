export { Batch, type BatchOptions, type BatchRows } from './batch.ts';
export type {
  BetaSchedule,
  Field,
  Fields,
  NextField,
  NStepOptions,
  PriorityOptions,
  ReplayOptions,
  SequenceOptions,
} from './options.ts';
export type { DiversityOptions, UpdateOptions } from './priorities.ts';
export { ReplayBuffer } from './replay-buffer.ts';
export type { AddOptions, Rows } from './rows.ts';
export type { Values } from './uploads.ts';
