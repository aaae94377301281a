import { type Device, fill, type Tensor } from '@warpline/cuda-core';
import {
  type Activation,
  AdamW,
  argmax,
  countDead,
  countNonFinite,
  dropout,
  EpsilonGreedy,
  type Layer,
  layerNorm,
  Network,
  type Pass,
  type Precision,
  perMember,
  TargetUpdate,
} from '@warpline/nn';
import { expectClose, expectSame } from '@warpline/testing/bench';
import {
  build,
  type Checked,
  expectMatchesReference,
  expectNear,
  layersOf,
  referenceFor,
  writeOutputGrad,
} from '../../packages/nn/test/support/networks.ts';
import type { Spec } from '../../packages/nn/test/support/reference.ts';
import { sampleRows } from '../../packages/topk/bench/check.ts';
import { type Case, type Draws, type Layout, type Operation, operation } from './operation.ts';
import { checked, expectRows, matrix, rowOf, total, uniform, valuesOf } from './tensors.ts';

interface Mlp {
  readonly widths: number[];
  readonly batch: number;
  readonly activation: Activation;
  readonly precision?: Precision;
}

function drawMlp(draws: Draws, members = 1): Mlp {
  const hidden = draws.size(32, Math.min(1024, Math.sqrt(draws.maxElements / members)));
  const widths = [draws.size(4, 512), ...Array(draws.choice([1, 2, 2, 3])).fill(hidden), draws.size(1, 128)];
  return {
    widths,
    batch: draws.rows(Math.max(...widths) * members, 32, 32_768),
    activation: draws.choice(['relu', 'relu', 'relu', 'tanh', 'tanh', draws.choice(['gelu', 'silu'])]),
    precision: draws.choice(['tf32', 'tf32', 'bf16']),
  };
}

function buildMlp(
  device: Device,
  { widths, batch, activation, precision }: Mlp,
  members?: number,
): { net: Network; specs: Spec[]; input: Tensor<'f32'> } {
  const specs = widths
    .slice(1)
    .map((dense, layer) => ({ dense, activation: layer < widths.length - 2 ? activation : undefined }));
  const net = new Network(device, layersOf(specs), { inputs: widths[0], members, precision, seed: 3 });
  return {
    net,
    specs,
    input: uniform(device.tensor('f32', [...(members ? [members] : []), batch, widths[0]]), -1, 1),
  };
}

function someRowsOf(tensor: Tensor<'f32'>): Tensor<'f32'> {
  const rows = sampleRows(tensor.shape[0]);
  return tensor.device.from(Float32Array.from(rows.flatMap((row) => [...rowOf(tensor, row)])), [
    rows.length,
    tensor.shape[1],
  ]);
}

type Operands = Pick<Pass, 'input' | 'output' | 'outputGrad'>;

// Only large passes round to bf16, and the rest use TF32. The output shows which reference applies.
function asRounded(net: Network, specs: Spec[], input: Tensor<'f32'>, output: Float32Array): Checked {
  if (net.precision !== 'bf16') return net;
  const candidates: Checked[] = [net, { ...net, precision: 'tf32' }];
  const [bf16Error, tf32Error] = candidates.map((candidate) => {
    const expected = referenceFor(candidate, specs, input).output;
    return total(output.length, (at) => Math.abs(output[at] - expected[at]));
  });
  return candidates[bf16Error < tf32Error ? 0 : 1];
}

// A float64 reference is too slow for a whole batch, so only some rows have a gradient during the check. Returns a
// pass over those rows, with the output that `run` gave them.
function runOnSomeRows(net: Network, specs: Spec[], operands: Operands, run: () => void): [Checked, Pass] {
  const some = net.bind(someRowsOf(operands.input));
  run();
  some.output.write(someRowsOf(operands.output).readSync());
  const rounded = asRounded(net, specs, some.input, some.output.readSync());
  writeOutputGrad(rounded, specs, some);
  for (const [index, row] of sampleRows(operands.input.shape[0]).entries()) {
    operands.outputGrad.rows(row, row + 1).write(some.outputGrad.rows(index, index + 1).readSync());
  }
  run();
  uniform(operands.outputGrad);
  return [rounded, some];
}

const bothPasses = (pass: Pass) => (): void => {
  pass.forward();
  pass.backward();
};

function checkTraining(net: Network, specs: Spec[], pass: Pass, operands: Operands = pass): Float64Array {
  const [rounded, some] = runOnSomeRows(net, specs, operands, bothPasses(pass));
  return expectMatchesReference(rounded, specs, some);
}

function trainingStep(net: Network, pass: Pass): () => void {
  const adam = new AdamW(net, { learningRate: 1e-6 });
  return () => {
    pass.forward();
    pass.backward();
    adam.step();
  };
}

function bindOneLayer(device: Device, layer: Layer, layout: Layout): { net: Network; pass: Pass } {
  const net = new Network(device, layer, { inputs: layout.cols, seed: 1 });
  return { net, pass: net.bind(uniform(matrix(device, 'f32', layout), 1, 3), { inputGrad: true }) };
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
    const pass = net.bind(input);
    return { run: trainingStep(net, pass), check: () => void checkTraining(net, specs, pass) };
  }),
  trainingMembers: operation(
    (draws) => {
      const members = draws.size(2, Math.min(256, draws.maxElements / 2048));
      return { members, ...drawMlp(draws, 4 * members) };
    },
    (device, { members, ...mlp }) => {
      const { net, specs, input } = buildMlp(device, mlp, members);
      const pass = net.bind(perMember(input));
      const last = (tensor: Tensor<'f32'>): Tensor<'f32'> =>
        tensor.rows(members - 1).reshape(tensor.shape.slice(1));
      const operands = { input: last(input), output: last(pass.output), outputGrad: last(pass.outputGrad) };
      function check(): void {
        checkTraining(net.member(members - 1), specs, pass, operands);
        uniform(pass.outputGrad);
      }
      return { run: trainingStep(net, pass), check };
    },
  ),
  accumulation: operation(drawMlp, (device, mlp) => {
    const { net, specs, input } = buildMlp(device, mlp);
    const pass = net.bind(input, { accumulate: true });
    return { run: bothPasses(pass), check: () => void checkTraining(net, specs, pass) };
  }),
  inputGradient: operation(drawMlp, (device, mlp) => {
    const { net, specs, input } = buildMlp(device, mlp);
    const pass = net.bind(input, { inputGrad: true });
    function run(): void {
      pass.forward();
      pass.backwardInput();
    }
    function check(): void {
      const [rounded, some] = runOnSomeRows(net, specs, pass, run);
      const { backward, tolerance } = referenceFor(rounded, specs, some.input);
      expectNear(someRowsOf(pass.inputGrad).readSync(), backward(valuesOf(some.outputGrad)), tolerance);
    }
    return { run, check };
  }),
  layerNorm: operation(
    (draws) => draws.layout(16, 4096, 32, 65_536),
    (device, layout) => {
      const { net, pass } = bindOneLayer(device, layerNorm(), layout);
      function check(): void {
        const expected = checkTraining(net, [{ layerNorm: 'none' }], pass);
        expectNear(someRowsOf(pass.inputGrad).readSync(), expected, 1e-4);
      }
      return { run: bothPasses(pass), check };
    },
  ),
  dropout: operation(
    (draws) => draws.layout(16, 4096, 32, 65_536),
    (device, layout) => {
      const { pass } = bindOneLayer(device, dropout(0.2), layout);
      uniform(pass.outputGrad);
      return checked(bothPasses(pass), () => {
        const masked = (source: Tensor) => (row: number) => {
          const output = rowOf(pass.output, row);
          return rowOf(source, row).map((value, col) => (output[col] === 0 ? 0 : 1.25 * value));
        };
        expectRows(pass.output, masked(pass.input));
        expectRows(pass.inputGrad, masked(pass.outputGrad));
        const values = someRowsOf(pass.output).readSync();
        const share = total(values.length, (at) => Number(values[at] === 0)) / values.length;
        expectClose([share], [0.2], { absolute: 2 / Math.sqrt(values.length) });
      });
    },
  ),
  inference: operation(drawMlp, (device, mlp) => {
    const { net, specs, input } = buildMlp(device, mlp);
    const pass = net.bind(input, { training: false });
    return checked(
      () => pass.forward(),
      () => {
        const [rows, actual] = [someRowsOf(input), someRowsOf(pass.output).readSync()];
        const { output, tolerance } = referenceFor(asRounded(net, specs, rows, actual), specs, rows);
        expectNear(actual, output, tolerance);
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

const training = (widths: number[], batch: number, precision: Precision = 'tf32'): Case => ({
  operation: 'training',
  parameters: { widths, batch, activation: 'relu', precision },
});

/** Common and very large shapes. */
export const fixed: Case[] = [
  training([23, 256, 256, 1], 256),
  training([23, 256, 256, 1], 4096),
  ...(['tf32', 'bf16'] as const).flatMap((precision) => [
    training([64, 512, 512, 512, 16], 8192, precision),
    training([376, 1024, 512, 256, 101], 32_768, precision),
  ]),
];
