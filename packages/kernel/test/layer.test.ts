import { Random } from '@warpline/cuda-core';
import { rowLayer } from '@warpline/kernel';
import { dense, Network, sequential } from '@warpline/nn';
import { describeDevices, expectClose, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { assembleEveryProgram } from './support/assembler.ts';
import { read } from './support/run.ts';

assembleEveryProgram();

const mean = (values) => values.reduce((a, b) => a + b) / values.length;

const rmsNorm = rowLayer(
  ({ input, gain }) => {
    const scale = 1 / Math.sqrt(mean(input.map((x) => x * x)) + 1e-5);
    return { output: input.map((x, index) => x * scale * (1 + gain[index])) };
  },
  { name: 'norm', parameters: (width) => ({ gain: { shape: [width], bound: 0.5 } }) },
);
const mish = rowLayer(({ input }) => ({ output: input * Math.tanh(Math.log1p(Math.exp(input))) }), {
  elementwise: true,
});
const dueling = rowLayer(
  ({ input: [value, ...advantages] }) => ({ output: advantages.map((a) => value + a - mean(advantages)) }),
  { outputs: (width) => width - 1 },
);

describeDevices('rowLayer', (device) => {
  test('gives a network the gradients that finite differences give', () => {
    const network = new Network(device, sequential(dense(40), rmsNorm, mish, dense(4), dueling), {
      inputs: 5,
      seed: 1,
      precision: 'f32',
    });
    const random = seeded(1);
    const pass = network.bind(device.from(random.floats(6 * 7 * 5), [6, 7, 5]));
    expect(pass.output.shape).toEqual([6, 7, 3]);
    const outputGrad = random.floats(pass.output.size);
    pass.outputGrad.write(outputGrad);
    device
      .capture(() => {
        pass.forward();
        pass.backward();
      })
      .launch();

    expect(Object.keys(network.parameters)).toContain('norm.gain');
    for (const [name, parameter] of Object.entries(network.parameters)) {
      const [weights, direction, step] = [parameter.readSync(), random.floats(parameter.size), 0.005];
      const [after, before] = [step, -step, 0].map((size) => {
        parameter.write(weights.map((weight, index) => weight + size * direction[index]));
        pass.forward();
        return read(pass.output).reduce((sum, y, index) => sum + y * outputGrad[index], 0);
      });
      const slope = read(network.parameterGradients[name]).reduce(
        (sum, gradient, index) => sum + gradient * direction[index],
        0,
      );
      expectClose([slope], [(after - before) / (2 * step)], { relative: 2e-3, absolute: 2e-3 });
    }
  });

  test('refuses a misspelt option of a parameter', () => {
    const layer = rowLayer((row) => ({ output: row.input }), {
      parameters: () => ({ gain: { shape: [], bonud: 1 } }),
    });
    expect(() => new Network(device, layer, { inputs: 1 })).toThrow(
      /parameter gain has an unknown key 'bonud'/,
    );
  });

  test('draws only when training, repeats its draws backwards, and saves its generator', () => {
    const random = new Random(device, 1);
    const dropout = rowLayer(
      ({ input, training }, draws) => ({
        output: training ? (draws.uniform() < 0.5 ? 0 : 2 * input) : input,
      }),
      { elementwise: true, random },
    );
    const network = new Network(device, dropout, { inputs: 50 });
    const ones = new Float32Array(400).fill(1);
    const [training, acting] = [{ inputGrad: true }, { training: false }].map((options) =>
      network.bind(device.from(ones, [8, 50]), options),
    );
    training.outputGrad.write(ones);
    training.forward();
    acting.forward();
    training.backward();
    expect(acting.output.readSync()).toEqual(ones);
    expect(new Set(read(training.output))).toEqual(new Set([0, 2]));
    expect(read(training.inputGrad)).toEqual(read(training.output));
    expect(Object.values(network.state())).toContain(random.counter);
  });
});
