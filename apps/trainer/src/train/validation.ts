// A validator takes longer to set up than many trials take to train, and more memory, so a fold's trials share one.
import { type Graph, type Owned, Resource } from '@warpline/cuda-core';
import type { Phase } from '../model/file.ts';
import type { Agent } from './agent.ts';
import type { Networks, ValidationResult, Validator } from './validators.ts';

/** A validator, for as long as this is not disposed of. */
export interface Lease extends Owned {
  readonly validator: Validator;
}

interface Entry {
  readonly key: readonly unknown[];
  readonly opened: Promise<Validator>;
  users: number;
}

/** The validators that some trial is using. */
export class SharedValidators {
  readonly #entries = new Set<Entry>();

  /** Gives the validator whose key has the same parts, and opens one if there is none. */
  async lease(key: readonly unknown[], open: () => Promise<Validator>): Promise<Lease> {
    const found = [...this.#entries].find((each) => each.key.every((part, at) => part === key[at]));
    const entry = found ?? { key, opened: open(), users: 0 };
    this.#entries.add(entry);
    entry.users++;
    const validator = await entry.opened.catch((error) => {
      this.#entries.delete(entry);
      throw error;
    });
    let isHeld = true;
    const dispose = (): void => {
      if (isHeld && --entry.users === 0) {
        this.#entries.delete(entry);
        validator.dispose();
      }
      isHeld = false;
    };
    return { validator, dispose, [Symbol.dispose]: dispose };
  }
}

/** Scores one trial's weights in one phase. It keeps a copy of them, since training goes on before the score is known. */
export class Validation extends Resource {
  readonly #validator: Validator;
  readonly #take: Graph;
  readonly #keep: Graph;

  /** It takes over the lease. */
  constructor(lease: Lease, { device, live, chosen, forecaster }: Agent, phase: Phase) {
    super();
    this.#validator = this.own(lease).validator;
    const learning: Networks = {
      forecaster: phase === 'forecaster' ? forecaster.averaged : chosen.forecaster,
      policy: live.policy,
    };
    const copies = (['forecaster', 'policy'] as const)
      .filter((name) => learning[name] !== chosen[name])
      .map((name) => ({ name, copy: this.own(learning[name].clone()) }));
    this.#take = this.own(
      device.capture(() => {
        for (const { name, copy } of copies) copy.copyFrom(learning[name]);
        this.#validator.load(learning);
      }),
    );
    this.#keep = this.own(
      device.capture(() => {
        for (const { name, copy } of copies) chosen[name].copyFrom(copy);
      }),
    );
  }

  /** Scores the weights that are learning. The work is enqueued before this returns. */
  validate(): Promise<ValidationResult> {
    this.#take.launch();
    return this.#validator.validate();
  }

  /** Makes the weights that were last scored the chosen ones. */
  keep(): void {
    this.#keep.launch();
  }
}
