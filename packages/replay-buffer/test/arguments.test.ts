import { ArgumentError, DisposedError } from '@warpline/cuda-core';
import { ReplayBuffer } from '@warpline/replay-buffer';
import { describeDevices } from '@warpline/testing';
import { expect, test } from 'vitest';

const fields = { obs: { dtype: 'f32', shape: [3] }, action: { dtype: 'i32' } };
const nStep = { n: 2, gamma: 0.9, reward: 'action', next: 'obs' };

function expectRefusal(call, message) {
  expect(call).toThrow(ArgumentError);
  expect(call).toThrow(message);
}

describeDevices('wrong arguments', (device) => {
  const create = (options) => new ReplayBuffer(device, { capacity: 8, fields, ...options });

  test.each([
    [{ capacity: 0 }, /capacity/],
    [{ envs: 3 }, /multiple of envs/],
    [{ seed: -1 }, /seed/],
    [{ fields: {} }, /1 to 32 named fields/],
    [{ fields: { obs: { dtype: 'float32' } } }, /fields.obs.dtype/],
    [{ fields: { obs: { dtype: 'f32', shape: [0] } } }, /fields.obs.shape/],
    [{ fields: { obs: { dtype: 'i32', store: 'f16' } } }, /to be stored as f16/],
    [{ prioritised: true }, /prioritised/],
    [{ prioritized: { alpha: 2 } }, /alpha/],
    [{ prioritized: { beta: { steps: 0 } } }, /beta.steps/],
    [{ nStep: { ...nStep, reward: 'obs' } }, /scalar field/],
    [{ nStep: { ...nStep, next: undefined } }, /nStep.next/],
    [{ sequence: { length: 9 } }, /sequence.length/],
    [{ nStep: { ...nStep, terminated: 'action' }, sequence: { length: 2, terminated: 'obs' } }, /same field/],
  ])('the options %j are refused', (options, message) => {
    expectRefusal(() => create(options), message);
  });

  test('a refused add changes nothing', () => {
    const buffer = create();
    const add = (obs, action, options) => () => buffer.add({ obs, action }, options);
    expectRefusal(add([1, 2, 3]), /action must be a tensor/);
    expectRefusal(add([1, 2], 1), /obs must be a multiple of 3/);
    expectRefusal(add([1, 2, 3], 0.5), /action holds 0.5/);
    expectRefusal(add([1, 2, 3], [1, 2]), /obs has 1 and action has 2/);
    expectRefusal(
      add(
        [
          [1, 2],
          [3, 4],
          [5, 6],
        ],
        [1, 2],
      ),
      /obs must be of shape \[rows, 3\]/,
    );
    expectRefusal(add(device.tensor('f32', [3, 2]), [1, 2]), /obs must be of shape \[rows, 3\]/);
    expectRefusal(
      add(
        [
          [1, 2, 3],
          [4, 5],
          [6, 7, 8, 9],
        ],
        [1, 2, 3],
      ),
      /lists of 3 items each/,
    );
    expectRefusal(add(device.tensor('f64', [3]), 1), /obs must be f32/);
    expectRefusal(add([1, 2, 3], 1, { keep: [1, 1] }), /keep must be one flag per row/);
    expectRefusal(() => buffer.add({ obs: [1, 2, 3], action: 1, reward: 0 }), /reward/);
    expect(buffer.sizeSync()).toBe(0);
  });

  test('environments come second, and advance together', () => {
    const buffer = create({ envs: 2 });
    const action = device.tensor('i32', [3, 2]);
    expectRefusal(() => buffer.add({ obs: device.tensor('f32', [2, 3, 3]), action }), /\[steps, 2, 3\]/);
    expectRefusal(
      () => buffer.add({ obs: Array(18).fill(0), action }, { keep: device.tensor('u8', [2, 3]) }),
      /keep must be of shape \[steps, 2\]/,
    );
  });

  test('a batch belongs to its buffer', () => {
    const [buffer, uniform] = [create({ prioritized: true }), create()];
    const [batch, other] = [buffer.createBatch(2), uniform.createBatch(2)];
    expectRefusal(() => buffer.createBatch(0), /size/);
    expectRefusal(() => buffer.createBatch(2, { into: { obs: device.tensor('f32', [3, 3]) } }), /\[2, 3\]/);
    expectRefusal(() => buffer.sample(other), /this buffer's createBatch/);
    expectRefusal(() => buffer.sample(batch.readSync()), /this buffer's createBatch/);
    expectRefusal(() => buffer.gather(batch, [0]), /2 slots/);
    expectRefusal(() => buffer.updatePriorities(other.readSync(), [1, 1]), /this buffer's createBatch/);
    expectRefusal(() => buffer.updatePriorities(batch, [1]), /errors must be 2 values/);
    expectRefusal(() => uniform.updatePriorities(other, [1, 1]), /prioritized option/);
    batch.dispose();
    expect(() => buffer.sample(batch)).toThrow(DisposedError);
    uniform.dispose();
    expect(() => uniform.sample(other)).toThrow(DisposedError);
  });
});
