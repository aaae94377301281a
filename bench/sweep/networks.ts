import { type Device, fill, type Tensor } from '@warpline/cuda-core';
import {
  AdamW,
  argmax,
  countDead,
  countNonFinite,
  EpsilonGreedy,
  type Network,
  type Pass,
  TargetUpdate,
} from '@warpline/nn';
import { expectClose, expectSame } from '@warpline/testing/bench';
import {
  build,
  expectMatchesReference,
  expectNear,
  referenceFor,
  writeOutputGrad,
} from '../../packages/nn/test/support/networks.ts';
import type { Spec } from '../../packages/nn/test/support/reference.ts';
import { sampleRows } from '../../packages/topk/bench/check.ts';
import { type Case, type Draws, type Operation, operation } from './operation.ts';
import { checked, expectRows, matrix, rowOf, total, uniform } from './tensors.ts';

interface Mlp {
  readonly widths: number[];
  readonly batch: number;
  readonly activation: 'relu' | 'tanh';
}

function drawMlp(draws: Draws): Mlp {
  const hidden = draws.size(32, Math.min(1024, Math.sqrt(draws.maxElements)));
  const widths = [draws.size(4, 512), ...Array(draws.choice([1, 2, 2, 3])).fill(hidden), draws.size(1, 128)];
  return {
    widths,
    batch: draws.rows(hidden, 32, 32_768),
    activation: draws.choice(['relu', 'relu', 'tanh']),
  };
}

function buildMlp(
  device: Device,
  { widths, batch, activation }: Mlp,
): { net: Network; specs: Spec[]; input: Tensor<'f32'> } {
  const specs = widths
    .slice(1)
    .map((dense, layer) => ({ dense, activation: layer < widths.length - 2 ? activation : undefined }));
  const { net } = build(device, specs, [1, widths[0]]);
  return { net, specs, input: uniform(device.tensor('f32', [batch, widths[0]]), -1, 1) };
}

function someRowsOf(tensor: Tensor<'f32'>): Tensor<'f32'> {
  const rows = sampleRows(tensor.shape[0]);
  return tensor.device.from(Float32Array.from(rows.flatMap((row) => [...rowOf(tensor, row)])), [
    rows.length,
    tensor.shape[1],
  ]);
}

// A float64 reference is too slow for a whole batch, so only some rows have a gradient during the check.
function checkTraining(net: Network, specs: Spec[], pass: Pass): void {
  const some = net.bind(someRowsOf(pass.input));
  writeOutputGrad(net, specs, some);
  for (const [index, row] of sampleRows(pass.input.shape[0]).entries()) {
    pass.outputGrad.rows(row, row + 1).write(some.outputGrad.rows(index, index + 1).readSync());
  }
  pass.forward();
  pass.backward();
  some.output.write(someRowsOf(pass.output).readSync());
  expectMatchesReference(net, specs, some);
  uniform(pass.outputGrad);
}

function choice(select: (device: Device) => typeof argmax): Operation {
  return operation(
    (draws) => draws.layout(2, 256, 1, 65_536),
    (device, layout) => {
      const [values, actions] = [uniform(matrix(device, 'f32', layout)), device.tensor('i32', [layout.rows])];
      const choose = select(device);
      const best = (row: Float64Array): number[] => [row.indexOf(Math.max(...row))];
      return checked(
        () => choose(values, actions),
        () => expectRows(actions, (row) => best(rowOf(values, row))),
      );
    },
  );
}

function count(call: typeof countNonFinite, value: number, expected: (rows: number) => number): Operation {
  return operation(
    (draws) => draws.layout(8, 4096, 32, 65_536),
    (device, layout) => {
      const [values, count] = [uniform(matrix(device, 'f32', layout)), device.tensor('i32', [1])];
      fill(values.columns(1, 2), value);
      return checked(
        () => call(values, { count }),
        () => expectSame(count.readSync(), [expected(layout.rows)]),
      );
    },
  );
}

const drawWeights = (draws: Draws) => ({ size: draws.size(1024, Math.min(2 ** 24, draws.maxElements)) });

/** The operations of @warpline/nn. */
export const operations: Record<string, Operation> = {
  training: operation(drawMlp, (device, mlp) => {
    const { net, specs, input } = buildMlp(device, mlp);
    const [pass, adam] = [net.bind(input), new AdamW(net, { learningRate: 1e-6 })];
    function run(): void {
      pass.forward();
      pass.backward();
      adam.step();
    }
    return { run, check: () => checkTraining(net, specs, pass) };
  }),
  inference: operation(drawMlp, (device, mlp) => {
    const { net, specs, input } = buildMlp(device, mlp);
    const pass = net.bind(input, { training: false });
    return checked(
      () => pass.forward(),
      () => {
        const { output, tolerance } = referenceFor(net, specs, someRowsOf(input));
        expectNear(someRowsOf(pass.output).readSync(), output, tolerance);
      },
    );
  }),
  adamW: operation(drawWeights, (device, { size }) => {
    const [weights, gradients] = [device.tensor('f32', [size]), uniform(device.tensor('f32', [size]), 1, 2)];
    const adam = new AdamW({ weights, gradients }, { clipNorm: 1 });
    return checked(
      () => adam.step(),
      () => {
        const values = gradients.readSync();
        expectClose(adam.gradientNorm.readSync(), [Math.sqrt(total(size, (at) => values[at] * values[at]))]);
        // The first step moves every weight by the learning rate.
        expectRows(weights, () => [-0.001]);
      },
    );
  }),
  targetUpdate: operation(drawWeights, (device, { size }) => {
    const { net } = build(device, [{ dense: size, bias: false }], [1, 1]);
    const network = net.clone();
    fill(network.weights, 0);
    const update = new TargetUpdate(net, { network, rate: 0.02 });
    return checked(
      () => update.step(),
      () => expectRows(network.weights, (row) => [0.02 * rowOf(net.weights, row)[0]]),
    );
  }),
  argmax: choice(() => argmax),
  // With an epsilon this small it makes every draw, and the check still knows the answer.
  epsilonGreedy: choice((device) => {
    const policy = new EpsilonGreedy(device, { epsilon: 1e-9, seed: 1 });
    return (values, actions) => policy.select(values, actions);
  }),
  countNonFinite: count(countNonFinite, Number.NaN, (rows) => rows),
  countDead: count(countDead, 0, () => 1),
};

const training = (widths: number[], batch: number): Case => ({
  operation: 'training',
  parameters: { widths, batch, activation: 'relu' },
});

/** Common and very large shapes. */
export const fixed: Case[] = [
  training([23, 256, 256, 1], 256),
  training([23, 256, 256, 1], 4096),
  training([64, 512, 512, 512, 16], 8192),
  training([376, 1024, 512, 256, 101], 32_768),
];
