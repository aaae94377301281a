import type { Tensor } from '../tensor.ts';

/** A value that JSON can hold. */
export type Setting =
  string | number | boolean | null | readonly Setting[] | { readonly [key: string]: Setting };

/** Something that can be saved, and go on bit for bit after a load. */
export interface Stateful {
  /** The tensors that hold what it has learnt or stored. A restore copies into them, in place. */
  state(): Record<string, Tensor>;
  /** What gives those tensors their meaning. A file saved with other settings is refused. */
  settings?(): Record<string, Setting>;
  /** Enqueues whatever derives from the state, such as a tree's sums. It must be capturable. */
  afterRestore?(): void;
}

/** Several stateful things, or bare tensors, as one. Names are prefixed with their part's key and a dot. */
export function combineState(
  parts: Readonly<Record<string, Stateful | Tensor | undefined>>,
): Required<Stateful> {
  const entries = Object.entries(parts).filter((entry): entry is [string, Stateful | Tensor] => !!entry[1]);
  const prefixed = <Value>(key: string, record: Record<string, Value> = {}): [string, Value][] =>
    Object.entries(record).map(([name, value]) => [`${key}.${name}`, value]);
  return {
    state: () =>
      Object.fromEntries(
        entries.flatMap(([key, part]) => ('state' in part ? prefixed(key, part.state()) : [[key, part]])),
      ),
    settings: () =>
      Object.fromEntries(
        entries.flatMap(([key, part]) => ('state' in part ? prefixed(key, part.settings?.()) : [])),
      ),
    afterRestore: () => {
      for (const [, part] of entries) if ('state' in part) part.afterRestore?.();
    },
  };
}
