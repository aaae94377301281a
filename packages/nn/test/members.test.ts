import { hashState, sizeOf, snapshotState } from '@warpline/cuda-core';
import { dense, Network, perMember, Variable } from '@warpline/nn';
import { describeDevices, describeRuns, expectSame, seeded } from '@warpline/testing';
import { expect, it } from 'vitest';
import { expectNear, layersOf } from './support/networks.ts';
import type { Spec } from './support/reference.ts';

const MLP: Spec[] = [
  { layerNorm: 'none' },
  { dense: 7, activation: 'tanh' },
  { dense: 6, activation: 'gelu' },
  { dense: 2 },
];
const MIXED: Spec[] = [{ dense: 5 }, { residual: [{ filter: 3 }] }, { append: true }, { dense: 2 }];
const WIDE: Spec[] = [{ dense: 259, activation: 'tanh' }, { dense: 130, activation: 'tanh' }, { dense: 1 }];

const randomTensor = (device, shape) => device.from(seeded(sizeOf(shape)).floats(sizeOf(shape)), shape);
const partOf = (tensor, member) => tensor.rows(member, member + 1).reshape(tensor.shape.slice(1));

describeRuns('members', (device, run) => {
  // Each case gives the input of three members, and the same for one member alone.
  const shared = (shape) => {
    const input = randomTensor(device, shape);
    return [input, () => input];
  };
  const own = (tensor, select = (parts) => parts, selectOne = (part) => part) => [
    select(perMember(tensor)),
    (member) => selectOne(partOf(tensor, member)),
  ];
  const step = (tensor) =>
    own(
      tensor,
      (parts) => parts.at(2),
      (part) => partOf(part, 2),
    );

  it.each([
    ['a shared input', MLP, () => shared([70, 3]), {}],
    ['their own inputs', MLP, () => own(randomTensor(device, [3, 70, 3])), {}],
    ['one row each', MLP, () => own(randomTensor(device, [3, 3])), {}],
    ['one time step', MLP, () => step(randomTensor(device, [3, 4, 5, 3])), {}],
    ['one time step of some columns', MLP, () => step(randomTensor(device, [3, 4, 5, 6]).columns(1, 4)), {}],
    ['a backward batch', MLP, () => own(randomTensor(device, [3, 9, 3])), { backwardBatch: 4 }],
    ['a backward batch of a shared input', MLP, () => shared([9, 3]), { backwardBatch: 4 }],
    ['filters and custom layers', MIXED, () => own(randomTensor(device, [3, 2, 5, 3])), {}],
    ['newestOnly', MIXED, () => own(randomTensor(device, [3, 2, 5, 3])), { newestOnly: true }],
    ['wide layers', WIDE, () => own(randomTensor(device, [3, 5, 3])), {}],
  ])('compute what lone networks do, with %s', (_, specs, inputs, options) => {
    const [input, inputOf] = inputs();
    const trains = !options.newestOnly;
    const bindOptions = { ...options, inputGrad: trains, keep: ['layer0'] };
    const net = new Network(device, layersOf(specs), { inputs: 3, members: 3, seed: 5, precision: 'f32' });
    const pass = net.bind(input, bindOptions);
    if (trains) pass.outputGrad.write(seeded(1).floats(pass.outputGrad.size));
    const runBoth = (bound) =>
      run(() => {
        bound.forward();
        if (trains) bound.backward();
      });
    runBoth(pass);
    for (const member of [0, 1, 2]) {
      const lone = new Network(device, layersOf(specs), { inputs: 3, seed: 5 + member, precision: 'f32' });
      const lonePass = lone.bind(inputOf(member), bindOptions);
      if (trains) lonePass.outputGrad.write(partOf(pass.outputGrad, member).readSync());
      runBoth(lonePass);
      expectSame(partOf(net.weights, member).readSync(), lone.weights.readSync());
      const pairs = [
        [pass.output, lonePass.output],
        [pass.activations.layer0, lonePass.activations.layer0],
      ];
      if (trains) pairs.push([pass.inputGrad, lonePass.inputGrad], [net.gradients, lone.gradients]);
      for (const [all, one] of pairs) {
        expect(all.shape).toEqual([3, ...one.shape]);
        expectNear(partOf(all, member).readSync(), one.readSync(), device.kind === 'cpu' ? 0 : 1e-5);
      }
    }
  });

  it('read one time step and write the next of the same tensor', () => {
    const net = new Network(device, dense(3), { inputs: 3, members: 2, seed: [8, 4], precision: 'f32' });
    const states = randomTensor(device, [2, 3, 5, 3]);
    const before = states.readSync();
    const pass = net.bind(perMember(states).at(1), { training: false, output: perMember(states).at(2) });
    run(() => pass.forward());
    for (const member of [0, 1]) {
      const lone = net.member(member).bind(partOf(partOf(states, member), 1), { training: false });
      lone.forward();
      before.set(lone.output.readSync(), member * 45 + 30);
    }
    expectNear(states.readSync(), before, 1e-6);
  });
});

describeDevices('a network with members', (device) => {
  const make = (options) => new Network(device, layersOf(MLP), { inputs: 3, ...options });

  it('is cloned, restored and taken apart', async () => {
    const net = make({ members: 3, seed: [9, 2, 7n] });
    const [clone, hash, snapshot] = [net.clone(), await hashState(net), snapshotState(net)];
    expect(await hashState(clone)).toBe(hash);
    expect(await hashState(net.member(2))).toBe(await hashState(make({ seed: 7 })));
    net.member(0).copyFrom(net.member(1));
    expectSame(partOf(net.weights, 0).readSync(), make({ seed: 2 }).weights.readSync());
    snapshot.restore();
    expect(await hashState(net)).toBe(hash);
  });

  it('gives unseeded members different weights', () => {
    const { weights } = make({ members: 2 });
    expect(partOf(weights, 0).readSync()).not.toEqual(partOf(weights, 1).readSync());
  });

  const zeros = (...shape) => device.tensor('f32', shape);
  const stateful = { forward() {}, backward() {}, state: () => ({ level: zeros(1) }) };

  it.each([
    [() => make({ members: 0 }), /members must be/],
    [() => make({ members: 2, seed: [1] }), /2 seeds, one per member/],
    [() => make({ seed: [1] }), /seed must be/],
    [() => new Variable(device, [], { members: 2, value: [0, 1] }), /one number .* per member/],
    [() => make({}).bind(perMember(zeros(2, 3))), /the network has no members/],
    [() => make({ members: 2 }).bind(perMember(zeros(3, 3))), /one part per member/],
    [() => make({ members: 2 }).bind(zeros(4, 3), { output: zeros(4, 2) }), /of shape \[2, 4, 2\]/],
    [() => make({ members: 2 }).copyFrom(make({})), /must have 2 members, but has none/],
    [() => make({ members: 2 }).member(2), /index must be/],
    [() => perMember(zeros(2, 4, 3)).at(4), /index must be/],
    [() => new Network(device, stateful, { inputs: 1, members: 2 }), /layer0\.level/],
  ])('refuses misuse %#', (call, message) => {
    expect(call).toThrow(message);
  });
});
