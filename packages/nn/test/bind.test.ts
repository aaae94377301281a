import { ArgumentError, copy, DisposedError, fill } from '@warpline/cuda-core';
import { causalFilter, dense, Network, newest, residual, sequential } from '@warpline/nn';
import { describeDevices, describeRuns, expectSame } from '@warpline/testing';
import { expect, it } from 'vitest';
import {
  build,
  expectMatchesReference,
  expectNear,
  forecaster,
  referenceFor,
  writeOutputGrad,
} from './support/networks.ts';

const FORECASTER = forecaster({ keepFirst: 70, selects: true });

describeRuns(
  'bind',
  (device, run) => {
    it('goes backward over the leading windows only', () => {
      const { net, input } = build(device, FORECASTER, [5, 32, 64]);
      const pass = net.bind(input, { backwardBatch: 2 });
      expect(pass.outputGrad.shape).toEqual([2, 32, 48]);
      writeOutputGrad(net, FORECASTER, pass);
      run(() => {
        pass.forward();
        pass.backward();
      });
      expectMatchesReference(net, FORECASTER, pass);
    });

    it('gives the same output and kept activations whether it trains or not', () => {
      const { net, input } = build(device, FORECASTER, [3, 32, 64]);
      const passes = [true, false].map((training) => net.bind(input, { training, keep: ['layer1'] }));
      run(() => device.fork(...passes.map((pass) => () => pass.forward())));
      expectSame(passes[1].output.readSync(), passes[0].output.readSync());
      const { output, tolerance } = referenceFor(net, FORECASTER.slice(0, 2), input);
      for (const pass of passes) expectNear(pass.activations.layer1.readSync(), output, tolerance);
    });

    it.each([
      ['the forecaster', FORECASTER, [3, 32, 64]],
      ['a network that ends in a filter', [{ dense: 5 }, { filter: 3 }], [4, 6, 2]],
      ['a skip over the filter', [{ residual: [{ dense: 5 }, { filter: 3 }, { dense: 2 }] }], [4, 6, 2]],
      ['a network with no filter', [{ dense: 5 }], [4, 6, 2]],
      ['windows of odd lengths', [{ dense: 7 }, { filter: 9 }, { dense: 3 }], [37, 11, 5]],
      ['long windows', [{ dense: 4 }, { filter: 9 }, { dense: 3 }], [2, 300, 5]],
    ])('computes the newest rows alone for %s', (_, specs, shape) => {
      const { net, input } = build(device, specs, shape);
      const [whole, narrow] = [net.bind(input), net.bind(input, { newestOnly: true })];
      run(() => {
        whole.forward();
        narrow.forward();
      });
      expect(narrow.output.shape).toEqual([shape[0], net.outputs]);
      expectSame(narrow.output.readSync(), newest(whole.output).readSync());
    });

    it('reads and writes views of columns, and touches nothing beside them', () => {
      const specs = [{ dense: 8, activation: 'relu' }, { dense: 4 }];
      const { net, input } = build(device, specs, [21, 8]);
      const [source, target] = [device.tensor('f32', [21, 12]), device.tensor('f32', [21, 8])];
      fill(source, NaN);
      fill(target, 7);
      copy(input, source.columns(1, 9));
      const pass = net.bind(source.columns(1, 9), { output: target.columns(3, 7) });
      fill(pass.outputGrad, 1);
      run(() => {
        pass.forward();
        pass.backward();
      });
      expectMatchesReference(net, specs, pass);
      expect(new Set([...target.columns(0, 3).readSync(), ...target.columns(7).readSync()])).toEqual(
        new Set([7]),
      );
    });
  },
  { reverseForks: true },
);

describeDevices('a pass', (device) => {
  const input = device.tensor('f32', [4, 3]);
  const net = new Network(device, dense(2, { name: 'out' }), { inputs: 3 });

  it('takes one call for each run of built-in layers, and fuses a selecting layer into the backward pass', () => {
    const built = build(device, FORECASTER, [2, 32, 64]);
    const pass = built.net.bind(built.input);
    expect(device.capture(() => pass.forward()).operations).toEqual([
      'Pass.forward',
      'copy',
      'fill',
      'Pass.forward',
    ]);
    expect(device.capture(() => pass.backward()).operations).toEqual(['Pass.backward']);
  });

  it('tells a custom layer whether it is training', () => {
    const seen = [];
    const spy = new Network(
      device,
      { forward: ({ training }) => seen.push(training), backward() {} },
      { inputs: 3 },
    );
    for (const options of [{}, { training: false }, { newestOnly: true }]) spy.bind(input, options).forward();
    expect(seen).toEqual([true, false, false]);
  });

  it.each([
    [() => net.bind(device.tensor('f32', [4, 2])), /input must be of shape \[\.\.\., 3\].*f32\[4, 2\]/],
    [() => net.bind(device.tensor('f32', [0, 3])), /with at least one row/],
    [() => net.bind(device.tensor('f64', [4, 3])), /input must be f32/],
    [() => net.bind(input, { keep: ['hidden'] }), /one of 'out', but is 'hidden'/],
    [() => net.bind(input, { inference: true }), /unknown key 'inference'/],
    [() => net.bind(input, { backwardBatch: 5 }), /backwardBatch must be .* at most 4/],
    [() => net.bind(input, { training: false, inputGrad: true }), /need training: true/],
    [() => net.bind(input, { training: true, newestOnly: true }), /cannot be combined with training/],
    [() => net.bind(input, { output: device.tensor('f32', [4, 3]) }), /output must be of shape \[4, 2\]/],
    [() => net.bind(input, { output: input.columns(0, 2) }).forward(), /must not share memory/],
    [() => net.bind(input, { training: false }).backward(), /bound with training: true/],
    [() => net.bind(input).inputGrad, /bound with inputGrad: true/],
    [
      () => new Network(device, causalFilter(2), { inputs: 3 }).bind(input.reshape([12]).rows(0, 3)),
      /time, 3/,
    ],
    [() => new Network(device, residual(dense(2)), { inputs: 3 }), /must have 3 outputs.* has 2/],
    [
      () => new Network(device, sequential(dense(2), dense(2, { name: 'layer0' })), { inputs: 3 }),
      /two layers/,
    ],
    [() => sequential(dense(2), 5), /layer 1 must be a layer/],
    [() => residual(), /needs at least one layer/],
    [() => dense(0), /outputs must be a whole number at least 1/],
    [() => dense(2, { activation: 'swish' }), /activation must be one of/],
  ])('refuses misuse %#', (call, message) => {
    expect(call).toThrow(ArgumentError);
    expect(call).toThrow(message);
  });

  it('frees its memory, and cannot be used once it or its network is disposed', () => {
    device.synchronizeSync();
    const before = device.liveBytes;
    const clone = net.clone();
    const [pass, other] = [clone.bind(input), clone.bind(input)];
    pass.dispose();
    expect(() => pass.forward()).toThrow(DisposedError);
    clone.dispose();
    expect(() => other.forward()).toThrow(DisposedError);
    expect(() => clone.bind(input)).toThrow(DisposedError);
    other.dispose();
    device.synchronizeSync();
    expect(device.liveBytes).toBeLessThanOrEqual(before);
  });
});
