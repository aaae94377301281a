import {
  copy,
  type Device,
  DisposedError,
  expectBoolean,
  expectDevice,
  expectInteger,
  expectNumber,
  expectOptions,
  expectTensor,
  fill,
  Resource,
  refuse,
  type Setting,
  type Stateful,
  type Tensor,
} from '@warpline/cuda-core';
import { addon } from './addon.ts';

/** `DutyCycles` in native/k_winners.h. */
interface NativeDutyCycles {
  readonly duty: Tensor<'f32'>;
  readonly boosts: Tensor<'f32'>;
  readonly calls: Tensor<'u32'>;
  readonly period: number;
  readonly strength: number;
  readonly target: number;
}

/** `KWinnersForward` in native/k_winners.h. */
interface NativeForward extends Omit<KWinnersForward, 'training'> {
  readonly k: number;
  readonly boosts?: Tensor<'f32'>;
  readonly cycles?: NativeDutyCycles;
}

const forward = addon.operation<NativeForward>('KWinners.forward');
const backward = addon.operation<KWinnersBackward>('KWinners.backward');

// With a greater strength, a boost factor could overflow f32.
const MAX_BOOST_STRENGTH = 80;

/** Options of `KWinners`. */
export interface KWinnersOptions {
  /** The length of a row. */
  readonly units: number;
  /** The number of winners per row, from 0 to `units`. */
  readonly k: number;
  /** How strongly units that seldom win are favoured, from 0 (the default, no boosting) to 80. */
  readonly boostStrength?: number;
  /** The duty cycles are moving averages over about this many training calls. The default is 1,000. */
  readonly period?: number;
  /**
   * Set to false to skip updating the duty cycles, which saves a launch. Boosting needs the default, true.
   */
  readonly trackDuty?: boolean;
}

/** The tensors of a forward pass, both [..., units]. */
export interface KWinnersForward {
  /** The scores that compete. */
  readonly input: Tensor<'f32'>;
  /** Receives the winners' scores, and zeros. */
  readonly output: Tensor<'f32'>;
  /** Whether to update the duty cycles from this batch. The default is false. */
  readonly training?: boolean;
}

/** The tensors of a backward pass, all of one shape. `inputGrad` may be `outputGrad` itself. */
export interface KWinnersBackward {
  /** The output of the forward pass. */
  readonly output: Tensor<'f32'>;
  /** The gradient of the loss with respect to `output`. */
  readonly outputGrad: Tensor<'f32'>;
  /** Receives the gradient with respect to the input. It may be `outputGrad`. */
  readonly inputGrad: Tensor<'f32'>;
}

/**
 * Keeps the k best scores of each row and zeroes the rest. Positive scores compete as
 * `score × exp(boostStrength × (k / units - duty))`. It is also a layer for `@warpline/nn`.
 */
export class KWinners extends Resource implements Stateful {
  /** The device that holds the duty cycles. */
  readonly device: Device;
  /** The length of a row. */
  readonly units: number;
  /** The number of winners per row. */
  readonly k: number;
  /** How much a unit that seldom wins is favoured. 0 is no boosting. */
  readonly boostStrength: number;
  /** The duty cycles are moving averages over about this many training calls. */
  readonly period: number;
  /** Tells a network that each output is its input or zero. */
  readonly selects = true;
  /**
   * Each unit's duty cycle: the running fraction of rows in which it won, starting at `k / units`. Do not
   * write to it.
   */
  readonly duty: Tensor<'f32'>;
  /**
   * The factor that multiplies each unit's positive scores, which follows from `duty`. Do not write to it.
   */
  readonly boosts: Tensor<'f32'>;
  readonly #calls: Tensor<'u32'>;
  readonly #tracksDuty: boolean;

  /** Starts every duty cycle at `k / units`. */
  constructor(device: Device, options: KWinnersOptions) {
    super();
    this.device = expectDevice('KWinners: device', device);
    expectOptions('KWinners: options', options, ['units', 'k', 'boostStrength', 'period', 'trackDuty']);
    const { units, k, boostStrength = 0, period = 1000, trackDuty = true } = options;
    this.units = expectInteger('KWinners: units', units, { min: 1 });
    this.k = expectInteger('KWinners: k', k, { min: 0, max: units });
    this.boostStrength = expectNumber('KWinners: boostStrength', boostStrength, {
      min: 0,
      max: MAX_BOOST_STRENGTH,
    });
    this.period = expectInteger('KWinners: period', period, { min: 1, below: 2 ** 32 });
    this.#tracksDuty = expectBoolean('KWinners: trackDuty', trackDuty);
    if (boostStrength > 0 && !trackDuty)
      refuse('KWinners: trackDuty', 'true when boostStrength is above 0', trackDuty);
    this.duty = this.own(device.tensor('f32', [units]));
    this.boosts = this.own(device.tensor('f32', [units]));
    this.#calls = this.own(device.tensor('u32', [1]));
    fill(this.duty, k / units);
    fill(this.boosts, 1);
  }

  /** Writes the winners' own scores, unboosted, and +0 elsewhere. A winning zero is written as -0. */
  forward(pass: KWinnersForward): void {
    const { shape } = this.#expectRows('KWinners.forward', pass, 'input');
    const { input, output, training = false } = pass;
    expectTensor('KWinners.forward: output', output, { dtype: 'f32', shape });
    const { k, duty, boosts, period, boostStrength: strength } = this;
    if (expectBoolean('KWinners.forward: training', training) && this.#tracksDuty) {
      const cycles = { duty, boosts, calls: this.#calls, period, strength, target: k / this.units };
      forward({ input, output, k, cycles });
    } else {
      forward({ input, output, k, boosts: strength > 0 ? boosts : undefined });
    }
  }

  /** Overwrites `inputGrad` with the winners' gradients, and zeros. */
  backward(pass: KWinnersBackward): void {
    const { shape } = this.#expectRows('KWinners.backward', pass, 'output');
    const { output, outputGrad, inputGrad } = pass;
    expectTensor('KWinners.backward: outputGrad', outputGrad, { dtype: 'f32', shape });
    expectTensor('KWinners.backward: inputGrad', inputGrad, { dtype: 'f32', shape });
    backward({ output, outputGrad, inputGrad });
  }

  /** Returns a layer with the same options and a copy of the duty cycles. */
  clone(): KWinners {
    if (this.disposed) throw new DisposedError('KWinners.clone: this KWinners has been disposed');
    const { units, k, boostStrength, period } = this;
    const clone = new KWinners(this.device, { units, k, boostStrength, period, trackDuty: this.#tracksDuty });
    copy(this.duty, clone.duty);
    copy(this.boosts, clone.boosts);
    copy(this.#calls, clone.#calls);
    return clone;
  }

  state(): Record<string, Tensor> {
    return { duty: this.duty, boosts: this.boosts, calls: this.#calls };
  }

  settings(): Record<string, Setting> {
    return { k: this.k, boostStrength: this.boostStrength, period: this.period };
  }

  #expectRows<Pass>(call: string, pass: Pass, name: keyof Pass & string): Tensor<'f32'> {
    if (this.disposed) throw new DisposedError(`${call}: this KWinners has been disposed`);
    if (typeof pass !== 'object' || pass === null)
      refuse(`${call}: the argument`, 'an object of tensors', pass);
    const label = `${call}: ${name}`;
    const rows = expectTensor(label, pass[name], { dtype: 'f32', device: this.device });
    if (rows.shape.at(-1) !== this.units) refuse(label, `of shape [..., ${this.units}]`, rows);
    return rows;
  }
}
