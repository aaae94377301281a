import { hashState, snapshotState } from '@warpline/cuda-core';
import { AdamW, dense, Network, sequential, TargetUpdate, Variable } from '@warpline/nn';
import { describeDevices, describeRuns, expectClose, expectSame, seeded } from '@warpline/testing';
import { expect, it } from 'vitest';
import { normOf, referenceSteps } from './support/adamw.ts';

const mlp = (device, width, members?) =>
  new Network(device, sequential(dense(width), dense(3, { name: 'head' })), { inputs: 2, members, seed: 1 });
const rowOf = (tensor, member) => tensor.rows(member, member + 1).readSync();

describeRuns('AdamW with several models and members', (device, run) => {
  it.each([5, 301, 4001, 60_001])(
    'gives each member its own rate and one norm over all models of width %i',
    (width) => {
      const [actor, critic, target] = [width, 7, 7].map((units) => mlp(device, units, 2));
      const temperature = new Variable(device, [3], { value: 0.5, members: 2 });
      const models = [actor, critic, temperature];
      const [rates, limits, criticRate] = [[0.1, 0.02], [0.5, Infinity], 0.3];
      const criticGroup = { model: critic, learningRate: criticRate, target: { network: target, rate: 1 } };
      const adam = new AdamW([actor, criticGroup, temperature], {
        learningRate: { from: rates, to: 0, steps: 4 },
        clipNorm: limits,
        weightDecay: 0.2,
        epsilon: 0.01,
      });
      for (const [seed, { gradients }] of models.entries())
        gradients.write(seeded(seed).floats(gradients.size));
      const expected = [0, 1].map((member) => {
        const norm = Math.hypot(...models.map(({ gradients }) => normOf(rowOf(gradients, member))));
        const weights = models.map((model) => {
          const clipped = rowOf(model.gradients, member).map(
            (value) => value * Math.min(1, limits[member] / norm),
          );
          const options = { weightDecay: model === temperature ? 0 : 0.2, epsilon: 0.01 };
          const rateAt = (done) => (model === critic ? criticRate : rates[member] * (1 - done / 4));
          return referenceSteps(rowOf(model.weights, member), [clipped, clipped], options, rateAt);
        });
        return { norm, weights };
      });
      run(() => adam.step(), 2);
      for (const [member, { norm, weights }] of expected.entries()) {
        expectClose(rowOf(adam.gradientNorm, member), [norm]);
        for (const [index, model] of models.entries())
          expectClose(rowOf(model.weights, member), weights[index]);
      }
      expectSame(target.weights.readSync(), critic.weights.readSync());
      expectSame(adam.steps.readSync(), [2, 2]);
    },
  );

  it.each([5, 60_001])(
    'skips only the member with a bad gradient, and names its last such layer',
    (width) => {
      const [actor, critic] = [mlp(device, 4, 3), mlp(device, width, 3)];
      const adam = new AdamW([actor, critic]);
      const before = rowOf(actor.weights, 1);
      const { parameterGradients } = critic.member(1);
      for (const name of ['layer0.bias', 'head.weight'])
        parameterGradients[name].reshape([parameterGradients[name].size]).rows(0, 1).write([NaN]);
      run(() => adam.step());
      expect(() => device.synchronizeSync()).toThrow(
        /NaN or infinite.* \(layer "head" of model 1, member 1\)/,
      );
      expectSame(rowOf(actor.weights, 1), before);
      expectSame(adam.steps.readSync(), [1, 0, 1]);
      expectSame(adam.skipped.readSync(), [0, 1, 0]);
    },
  );

  it('names the layer of a lone network, and no layer if the norm alone is too large', () => {
    const net = mlp(device, 2);
    const adam = new AdamW(net);
    for (const [value, message] of [
      [Infinity, /changed \(layer "layer0"\)$/],
      [1e30, /changed$/],
    ]) {
      net.parameterGradients['layer0.bias'].write([0, value]);
      run(() => adam.step());
      expect(() => device.synchronizeSync()).toThrow(message);
    }
  });

  it("reads each member's rate from a tensor, and names the member with a bad one", () => {
    const variable = new Variable(device, [], { members: 2 });
    variable.gradients.write([1, 1]);
    const adam = new AdamW(variable, { learningRate: device.from(new Float32Array([0.25, -1])) });
    run(() => adam.step());
    expect(() => device.synchronizeSync()).toThrow(/out of range \(member 1\)/);
    expectClose(variable.weights.readSync(), [-0.25, 0]);
  });

  it('finds the norm of gradients at any alignment', () => {
    const all = device.from(seeded(1).floats(16));
    for (const [from, to] of [
      [1, 2],
      [1, 15],
      [2, 8],
      [3, 9],
    ]) {
      const gradients = all.rows(from, to);
      const adam = new AdamW({ weights: device.tensor('f32', gradients.shape), gradients });
      run(() => adam.step());
      expectClose(adam.gradientNorm.readSync(), [normOf(gradients.readSync())]);
    }
  });

  it.each([{ rate: 0.25 }, { rate: 0.25, every: 2 }])('moves the target of every member by %o', (options) => {
    const net = mlp(device, 301, 3);
    const network = new Network(device, sequential(dense(301), dense(3, { name: 'head' })), {
      inputs: 2,
      members: 3,
    });
    const [live, old] = [net.weights.readSync(), network.weights.readSync()];
    const update = new TargetUpdate(net, { network, ...options });
    run(() => update.step(), options.every ?? 1);
    expectClose(
      network.weights.readSync(),
      old.map((weight, index) => 0.75 * weight + 0.25 * live[index]),
    );
  });
});

describeDevices('an optimizer of several models', (device) => {
  it('resumes from its state', async () => {
    const models = [mlp(device, 3, 2), new Variable(device, [1], { members: 2 })];
    const adam = new AdamW(models);
    for (const { gradients } of models) gradients.write(seeded(1).floats(gradients.size));
    adam.step();
    const snapshots = [adam, ...models].map((part) => snapshotState(part));
    const continued = () => {
      adam.step();
      return Promise.all([adam, ...models].map((part) => hashState(part)));
    };
    const first = await continued();
    for (const snapshot of snapshots) snapshot.restore();
    expect(await continued()).toEqual(first);
  });

  const [lone, twins] = [mlp(device, 2), mlp(device, 2, 2)];

  it.each([
    [[], {}, /1 to 8 models/],
    [[lone, twins], {}, /same members/],
    [[lone, lone], {}, /twice/],
    [[lone, lone.clone()], { target: { network: lone.clone() } }, /in a group/],
    [[{ model: lone, rate: 1 }], {}, /unknown key 'rate'/],
    [lone, { learningRate: [1] }, /learningRate must be a finite number/],
    [twins, { learningRate: [1] }, /2 numbers, one per member/],
    [twins, { clipNorm: [1, 0] }, /clipNorm\[1\] must be/],
    [twins, { weightDecay: [0, 1] }, /weightDecay must be one number .* per member/],
    [[{ model: twins, weightDecay: [0, 1] }], {}, /weightDecay must be one number .* per member/],
  ])('refuses misuse %#', (models, options, message) => {
    expect(() => new AdamW(models, options)).toThrow(message);
  });
});
