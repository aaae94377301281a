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

const forward = addon.operation('KWinners.forward');
const backward = addon.operation('KWinners.backward');

// Past this a boost would leave the range of f32.
const STRONGEST_BOOST = 80;

/** The sizes and rates of a `KWinners`. */
export interface KWinnersOptions {
  /** The length of a row. */
  readonly units: number;
  /** The winners in each row, from 0 to `units`. */
  readonly k: number;
  /** How much a unit that seldom wins is favoured, from 0 (the default: not at all) to 80. */
  readonly boostStrength?: number;
  /** About how many training calls a duty cycle remembers. By default 1,000. */
  readonly period?: number;
  /** False leaves the duty cycles alone, which saves a launch. Boosting needs them. */
  readonly trackDuty?: boolean;
}

/** The tensors of a forward pass, both [..., units]. */
export interface KWinnersForward {
  /** The scores that compete. */
  readonly input: Tensor<'f32'>;
  /** Receives the winners' scores, and zeros. */
  readonly output: Tensor<'f32'>;
  /** Moves the duty cycles toward this batch's. By default false. */
  readonly training?: boolean;
}

/** The tensors of a backward pass, all of one shape. `inputGrad` may be `outputGrad` itself. */
export interface KWinnersBackward {
  /** What the forward pass wrote. */
  readonly output: Tensor<'f32'>;
  /** The gradient by that output. */
  readonly outputGrad: Tensor<'f32'>;
  /** Receives the gradient by the input. It may be `outputGrad`. */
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
  /** The winners in each row. */
  readonly k: number;
  /** How much a unit that seldom wins is favoured. 0 is no boosting. */
  readonly boostStrength: number;
  /** About how many training calls a duty cycle remembers. */
  readonly period: number;
  /** Tells a network that each output is its input or zero. */
  readonly selects = true;
  /** For reading: each unit's running share of the rows that it won. It starts at `k / units`. */
  readonly duty: Tensor<'f32'>;
  /** For reading: the factor that each unit's scores compete with. Training moves it with `duty`. */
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
      max: STRONGEST_BOOST,
    });
    this.period = expectInteger('KWinners: period', period, { min: 1, below: 2 ** 32 });
    this.#tracksDuty = expectBoolean('KWinners: trackDuty', trackDuty);
    if (boostStrength > 0 && !trackDuty)
      refuse('KWinners: trackDuty', 'true where there is boosting', trackDuty);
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
