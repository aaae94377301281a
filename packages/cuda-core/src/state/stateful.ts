import { describeValue, refuse } from '../checks.ts';
import { ArgumentError } from '../errors.ts';
import { expectTensor, Tensor } from '../tensor.ts';

/** A value that JSON can hold. */
export type Setting =
  string | number | boolean | null | readonly Setting[] | { readonly [key: string]: Setting };

/** Something that can be saved, and that continues bit for bit after it is loaded. */
export interface Stateful {
  /** The tensors that hold what it has learnt or stored. A restore copies into them, in place. */
  state(): Record<string, Tensor>;
  /** What gives those tensors their meaning. A file saved with other settings is refused. */
  settings?(): Record<string, Setting>;
  /** Enqueues whatever derives from the state, such as a tree's sums. It must be capturable. */
  afterRestore?(): void;
}

/** @internal The tensors that `zeroIfAbsent` has marked. */
export const optionalTensors: WeakSet<Tensor> = new WeakSet();

/**
 * Marks a tensor that older files of a state do not hold, and returns it. `loadState` accepts such a file, and
 * fills the tensor with zeros. The mark is on the tensor, so it holds under any name and inside any other state.
 */
export function zeroIfAbsent<T extends Tensor>(tensor: T): T {
  optionalTensors.add(expectTensor('zeroIfAbsent: tensor', tensor));
  return tensor;
}

/** Returns the value if it has the methods of a `Stateful`. */
export function expectStateful(label: string, value: Stateful): Stateful {
  if (typeof value?.state !== 'function') refuse(label, 'an object with a state() method', value);
  for (const method of ['settings', 'afterRestore'] as const) {
    if (value[method] !== undefined && typeof value[method] !== 'function') {
      refuse(`${label}.${method}`, 'a function', value[method]);
    }
  }
  return value;
}

function prefixed<Value>(key: string, record: Record<string, Value> = {}): [string, Value][] {
  return Object.entries(record).map(([name, value]) => [`${key}.${name}`, value]);
}

// A name that came twice would silently leave one of its values out of a file.
function distinct<Value>(entries: [string, Value][]): Record<string, Value> {
  const seen = new Set<string>();
  for (const [name] of entries) {
    if (seen.has(name))
      throw new ArgumentError(`combineState: two parts give the name ${describeValue(name)}`);
    seen.add(name);
  }
  return Object.fromEntries(entries);
}

/** Several stateful things, or bare tensors, as one. Names are prefixed with their part's key and a dot. */
export function combineState(
  parts: Readonly<Record<string, Stateful | Tensor | undefined>>,
): Required<Stateful> {
  if (typeof parts !== 'object' || parts === null) refuse('combineState: parts', 'an object', parts);
  const tensors: [string, Tensor][] = [];
  const others: [string, Stateful][] = [];
  for (const [key, part] of Object.entries(parts)) {
    if (part instanceof Tensor) tensors.push([key, part]);
    else if (part !== undefined) others.push([key, expectStateful(`combineState: ${key}`, part)]);
  }
  return {
    state: () => distinct([...tensors, ...others.flatMap(([key, part]) => prefixed(key, part.state()))]),
    settings: () => distinct(others.flatMap(([key, part]) => prefixed(key, part.settings?.()))),
    afterRestore: () => {
      for (const [, part] of others) part.afterRestore?.();
    },
  };
}
