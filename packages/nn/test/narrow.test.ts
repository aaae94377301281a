import { copy, fill } from '@warpline/cuda-core';
import { describeDevices, expectSame, isEmulated } from '@warpline/testing';
import { expect, it } from 'vitest';
import {
  build,
  expectLastMemberLikeLone,
  expectMatchesReference,
  expectNear,
  writeOutputGrad,
} from './support/networks.ts';
import type { Spec } from './support/reference.ts';

const layer = (outputs, activation = 'tanh'): Spec => ({ dense: outputs, activation });
// The narrow kernel takes passes of this many rows or more.
const MIN_ROWS = 12_288;
// Enough for a block to take several tiles. The emulator has 4 multiprocessors.
const ROWS = isEmulated ? MIN_ROWS + 3 : 36_003;

const CASES: [string, Spec[], number][] = [
  ['full widths', [layer(64), layer(64), { dense: 2 }], 4],
  ['odd widths', [layer(33), layer(7, 'relu'), { dense: 10, bias: false }], 17],
  ['a wide input and an activated output', [layer(5, 'relu'), layer(12, 'sigmoid')], 60],
  ['three hidden layers', [layer(8), layer(12), layer(3), { dense: 1 }], 1],
  [
    'layers that fit only for inference',
    [layer(33), layer(2), layer(2), layer(2), layer(2), { dense: 3 }],
    5,
  ],
];

describeDevices('many rows of narrow layers', (device) => {
  const onGpu = it.runIf(device.kind === 'cuda');

  onGpu.each(CASES)('match float64 with %s', (_, specs, inputs) => {
    const { net, input } = build(device, specs, [ROWS, inputs]);
    const pass = net.bind(input, { inputGrad: true });
    writeOutputGrad(net, specs, pass);
    fill(net.gradients, NaN);
    pass.forward();
    pass.backward();
    const inputGrad = expectMatchesReference(net, specs, pass);
    expectNear(pass.inputGrad.readSync(), inputGrad, 2e-3);

    const few = net.bind(input.rows(0, 9), { training: false });
    few.forward();
    expectSame(few.output.readSync(), pass.output.rows(0, 9).readSync());
  });

  onGpu('read a view, and give the gradient of the input alone', () => {
    const specs = [layer(8), { dense: 3 }];
    const { net, input } = build(device, specs, [MIN_ROWS, 5]);
    const view = device.tensor('f32', [MIN_ROWS, 7]).columns(1, 6);
    copy(input, view);
    const pass = net.bind(view, { inputGrad: true });
    writeOutputGrad(net, specs, pass);
    pass.forward();
    pass.backward();
    const inputGrad = expectMatchesReference(net, specs, pass);
    const gradients = net.gradients.readSync();
    fill(pass.inputGrad, NaN);
    pass.backwardInput();
    expectNear(pass.inputGrad.readSync(), inputGrad, 2e-3);
    expectSame(net.gradients.readSync(), gradients);
  });

  onGpu('give members the results of lone networks', () => {
    expectLastMemberLikeLone(device, [layer(9), { dense: 3 }], [100, 125, 5]);
  });

  onGpu('saturate on an infinite input', () => {
    const { net, input } = build(device, [layer(5), { dense: 1 }], [MIN_ROWS, 1]);
    fill(input, Infinity);
    const pass = net.bind(input, { training: false });
    pass.forward();
    expect(pass.output.readSync().every(Number.isFinite)).toBe(true);
  });
});
