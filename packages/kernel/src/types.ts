// The public types that rowwise, rowLoss, scan and rowLayer share.
import type { Random, Tensor } from '@warpline/cuda-core';
import type { memberIndex, rowIndex, Stacked, timeIndex, Whole } from './markers.ts';

/**
 * A row's random draws. They depend only on the seed, the call, the row and the draws that it has already
 * made.
 */
export interface Draws {
  /** From `low` (0) up to, but never, `high` (1). */
  uniform(low?: number, high?: number): number;
  /** By default with mean 0 and standard deviation 1. */
  normal(mean?: number, deviation?: number): number;
  /** A whole number from 0 up to, but never, `count`. */
  integer(count: number): number;
  /** A whole number from `low` up to, but never, `high`. */
  integer(low: number, high: number): number;
  /** An index, with the probabilities `softmax(logits)`. A logit of -Infinity is never drawn. */
  categorical(logits: readonly number[]): number;
}

/**
 * What a function receives if its parameter has no type. Give it one, and misspelt fields are compile errors.
 */
// biome-ignore lint/suspicious/noExplicitAny: shapes are known only at the call, so each field may be a number or an array
export type AnyRow = Record<string, any>;

/** What may be passed for a field of this type. */
export type InputFor<Field> = Field extends boolean
  ? boolean
  : Field extends number
    ? Tensor | Whole | number | typeof memberIndex | typeof rowIndex | typeof timeIndex
    : Tensor | Whole | Stacked;

/** One input for each field that the function receives. */
export type Inputs<Row> = { readonly [Name in keyof Row]: InputFor<Row[Name]> };

/** A tensor for any of an object's fields. */
export type Tensors<Fields> = { readonly [Name in keyof Fields]?: Tensor };

/** Where compiled programs are kept from one process to the next. */
export interface KernelCache {
  readonly folder: string;
  /** Must change whenever the function, or anything that it captures, does. */
  readonly key: string;
}

/** How a function is read and compiled. */
export interface KernelOptions {
  /** Names it in errors, faults and `graph.operations`. By default the function's own name. */
  readonly name?: string;
  /** The precision of fractions. By default `f64` if any input is, and otherwise `f32`. */
  readonly precision?: 'f32' | 'f64';
  /**
   * Values for the free variables of the function and its helpers, where Node has no inspector to find them.
   */
  readonly scope?: object;
  /** With this, the function is read and compiled only if the folder lacks a program that a call needs. */
  readonly cache?: KernelCache;
  /** Whether one program serves `whole` tensors of every length. Their `length` is then not known when compiling. */
  readonly anyLength?: boolean;
}

/** Lets one call serve many independent problems, such as the members of a network. */
export interface MemberOptions {
  /**
   * The first axis of every tensor counts members, and the call works as if it were made once for each. Only an
   * input with no axes is shared by all.
   */
  readonly members?: boolean;
}

/** The options of one call. */
export interface CallOptions {
  /** The source of the function's draws. Each call advances it once. */
  readonly random?: Random;
}
