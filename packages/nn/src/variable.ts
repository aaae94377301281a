import {
  type Device,
  expectDevice,
  expectNumber,
  expectOptions,
  expectShape,
  fill,
  Resource,
  refuse,
  type Stateful,
  type Tensor,
} from '@warpline/cuda-core';
import type { Shape } from './layer.ts';
import { expectMembers, withMembers } from './members.ts';

/** Options of `Variable`. */
export interface VariableOptions {
  /** The initial value of every element. The default is 0. */
  readonly value?: number;
  /** Adds a first axis with this many members, to go with a network that has as many. */
  readonly members?: number;
}

/**
 * A trainable tensor outside a network, such as SAC's temperature or a policy's log standard deviation. `AdamW`
 * applies no weight decay to it.
 */
export class Variable extends Resource implements Stateful {
  /** The values. */
  readonly weights: Tensor<'f32'>;
  /** Where your loss writes the gradient of each value. */
  readonly gradients: Tensor<'f32'>;
  /** The number of members, if it has members. */
  readonly members?: number;

  /** Allocates the values and their gradients. */
  constructor(device: Device, shape: Shape, options: VariableOptions = {}) {
    super();
    expectDevice('Variable: device', device);
    const { value = 0, members } = expectOptions('Variable: options', options, ['value', 'members']);
    if (Array.isArray(value)) {
      refuse('Variable: value', 'one number (for a value per member or element, call weights.write)', value);
    }
    expectNumber('Variable: value', value, { min: -3.4e38, max: 3.4e38 });
    this.members = expectMembers('Variable: members', members);
    const fullShape = withMembers(members, expectShape('Variable: shape', shape));
    this.weights = this.own(device.tensor('f32', fullShape));
    this.gradients = this.own(device.tensor('f32', fullShape));
    fill(this.weights, value);
  }

  state(): Record<string, Tensor> {
    return { weights: this.weights };
  }
}
