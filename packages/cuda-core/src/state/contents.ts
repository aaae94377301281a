import { createHash } from 'node:crypto';
import { describeValue, refuse } from '../checks.ts';
import type { Device } from '../device.ts';
import type { DType } from '../dtype.ts';
import { CaptureError } from '../errors.ts';
import { expectTensor, type Tensor } from '../tensor.ts';
import { expectStateful, type Setting, type Stateful } from './stateful.ts';

/** A tensor of a state, as a file and a hash know it. */
export interface TensorInfo {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly number[];
}

/** What a `Stateful` holds at one moment. */
export interface Contents {
  /** In order of name. */
  readonly entries: readonly (TensorInfo & { readonly tensor: Tensor })[];
  readonly settings: Record<string, Setting>;
  /** Absent if there are no tensors. */
  readonly device?: Device;
}

/** Whether a value is an object with keys, rather than an array or null. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** An object's entries, in an order that depends on neither insertion nor locale. */
export function sortedEntries<Value>(record: Readonly<Record<string, Value>>): [string, Value][] {
  return Object.entries(record).sort(([a], [b]) => (a < b ? -1 : 1));
}

/** JSON that is the same for equal values. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value, (_, item) =>
    isRecord(item) ? Object.fromEntries(sortedEntries(item)) : item,
  );
}

/** Asks for a state and checks it. None of its callers can be part of a graph. */
export function contentsOf(call: string, stateful: Stateful): Contents {
  const state = expectStateful(`${call}: stateful`, stateful).state();
  if (!isRecord(state)) refuse(`${call}: the result of state()`, 'an object of tensors', state);
  let device: Device | undefined;
  const entries = sortedEntries(state).map(([name, value]) => {
    const tensor = expectTensor(`${call}: the state's ${describeValue(name)}`, value, { device });
    device = tensor.device;
    return { name, dtype: tensor.dtype, shape: tensor.shape, tensor };
  });
  if (device?.capturing) throw new CaptureError(`${call}() cannot be called inside capture() or fork()`);
  const settings = stateful.settings?.() ?? {};
  if (!isRecord(settings)) refuse(`${call}: the result of settings()`, 'an object', settings);
  return { entries, settings, device };
}

/** The SHA-256 of a state: its names, dtypes and shapes, then the bytes of each tensor in that order. */
export async function digestOf(
  entries: readonly TensorInfo[],
  bytes: AsyncIterable<Uint8Array>,
): Promise<string> {
  const hash = createHash('sha256');
  hash.update(JSON.stringify(entries.map(({ name, dtype, shape }) => [name, dtype, shape])));
  for await (const chunk of bytes) hash.update(chunk);
  return hash.digest('hex');
}
