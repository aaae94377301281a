// Lets a backward call repeat its forward call's draws, even if other calls have used the generator in
// between. The forward call copies the generator's counter to a row of `savedCounters`, which is chosen by
// the kernel and its input tensors. So calls with other inputs, or of other kernels, keep theirs.
import { ArgumentError, type Random, Tensor } from '@warpline/cuda-core';
import { addressOf } from '../addon.ts';
import type { Arguments } from './arguments.ts';
import { sharedTensorOf } from './arguments.ts';

type Counter = Tensor<'u64'>;

/** For each generator, the rows in use, from the least recently used. */
const rowsInUse = new WeakMap<Random, Map<string, Counter>>();
let kernels = 0;

export class SavedDraws {
  readonly #id = kernels++;

  /** Where a forward call saves its counter. */
  rowFor(random: Random, args: Arguments): Counter {
    const rows = rowsInUse.get(random) ?? new Map<string, Counter>();
    rowsInUse.set(random, rows);
    const key = this.#keyOf(args);
    const isFull = rows.size === random.savedCounters.shape[0];
    const [oldest] = rows.keys();
    const replaced = isFull && !rows.has(key) ? oldest : key;
    const row = rows.get(replaced) ?? random.savedCounters.rows(rows.size, rows.size + 1).reshape([2]);
    rows.delete(replaced);
    rows.set(key, row);
    return row;
  }

  /** Where the latest forward call with the same inputs saved its counter. */
  find(random: Random, args: Arguments): Counter {
    const row = rowsInUse.get(random)?.get(this.#keyOf(args));
    if (row) return row;
    throw new ArgumentError(
      `${args.label}: there are no draws to repeat. First make the forward call, with the same input tensors and the same Random`,
    );
  }

  #keyOf({ inputs }: Arguments): string {
    const addresses = inputs.flatMap(([name, input]) => {
      const tensor = sharedTensorOf(input) ?? input;
      return tensor instanceof Tensor ? [`${name} ${addressOf(tensor)}`] : [];
    });
    return `${this.#id} ${addresses.sort()}`;
  }
}
