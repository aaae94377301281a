// Builds the real network for a Spec, and compares its passes with the reference.
import { copy, type Device, fill, sizeOf, sum, type Tensor } from '@warpline/cuda-core';
import {
  type CustomLayer,
  causalFilter,
  dense,
  type Layer,
  layerNorm,
  Network,
  type Pass,
  type Precision,
  perMember,
  residual,
  sequential,
} from '@warpline/nn';
import { expectClose, expectSame, seeded } from '@warpline/testing/bench';
import { Reference, type Spec } from './reference.ts';

function keepFirst(count: number, selects: boolean): CustomLayer {
  function keep(source: Tensor, target: Tensor): void {
    copy(source, target);
    fill(target.columns(count), 0);
  }
  return {
    selects,
    forward: ({ input, output }) => keep(input, output),
    backward: ({ outputGrad, inputGrad }) => keep(outputGrad, inputGrad),
  };
}

const lastColumn = (tensor: Tensor): number => tensor.shape[tensor.shape.length - 1] - 1;

const append: CustomLayer = {
  outputs: (inputs) => inputs + 1,
  parameters: () => ({ level: { shape: [1], bound: 1 } }),
  forward({ input, output, weights }) {
    copy(input, output.columns(0, lastColumn(output)));
    fill(output.columns(lastColumn(output)), weights.level);
  },
  backward({ outputGrad, inputGrad, gradients }) {
    copy(outputGrad.columns(0, lastColumn(outputGrad)), inputGrad);
    sum(outputGrad.columns(lastColumn(outputGrad)), gradients.level);
  },
};

function layerOf(spec: Spec): Layer {
  if ('dense' in spec) return dense(spec.dense, { activation: spec.activation, bias: spec.bias });
  if ('filter' in spec) return causalFilter(spec.filter);
  if ('layerNorm' in spec) return layerNorm({ activation: spec.layerNorm });
  if ('residual' in spec) return residual(...spec.residual.map(layerOf));
  return 'append' in spec ? append : keepFirst(spec.keepFirst, spec.selects);
}

export const layersOf = (specs: readonly Spec[]): Layer => sequential(...specs.map(layerOf));

/** The trainer's forecaster, with the given layers between its ReLU and the next dense layer. */
export function forecaster(...selection: Spec[]): Spec[] {
  const mlp: Spec[] = [{ dense: 128, activation: 'relu' }, ...selection, { dense: 64 }];
  return [{ dense: 64 }, { residual: [{ filter: 32 }] }, { residual: mlp }, { dense: 48 }];
}

export const Q_NETWORK: Spec[] = [{ dense: 128, activation: 'relu' }, { dense: 3 }];

/** A network whose filters do not start at zero, and an input for it. */
export function build(
  device: Device,
  specs: readonly Spec[],
  shape: readonly number[],
  precision: Precision = 'tf32',
): { net: Network; input: Tensor<'f32'> } {
  const random = seeded(sizeOf(shape));
  const inputs = shape[shape.length - 1];
  const net = new Network(device, layersOf(specs), { inputs, seed: 3, precision });
  net.weights.write(net.weights.readSync().map((weight) => weight || (random.uniform() - 0.5) / 2));
  return { net, input: device.from(random.floats(sizeOf(shape)), shape) };
}

/** What the reference needs of a network. */
export type Checked = Pick<
  Network,
  'device' | 'precision' | 'inputs' | 'outputs' | 'weights' | 'parameterGradients'
>;

const usedPrecision = (net: Checked): Precision => (net.device.kind === 'cuda' ? net.precision : 'f32');
const TOLERANCES = { f32: 2e-5, tf32: 2e-3, bf16: 1.5e-2 };

/** Compares with an absolute tolerance that is a fraction of the largest expected value. */
export function expectNear(actual: ArrayLike<number>, expected: ArrayLike<number>, tolerance: number): void {
  const largest = Float64Array.from(expected).reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  expectClose(actual, expected, { relative: 0, absolute: tolerance * largest });
}

/** The reference's results for an input, and the tolerance that the network must meet. */
export function referenceFor(net: Checked, specs: readonly Spec[], input: Tensor<'f32'>) {
  const reference = new Reference(net.weights.readSync(), input.shape.at(-2) ?? 1, usedPrecision(net));
  const [output, backward] = reference.run(specs, {
    data: Float64Array.from(input.readSync()),
    cols: net.inputs,
  });
  return {
    output: output.data,
    backward,
    gradients: reference.gradients,
    rowsAtKinks: reference.rowsAtKinks,
    tolerance: TOLERANCES[usedPrecision(net)],
  };
}

/**
 * Writes a random output gradient. It is zero in rows where rounding could flip a ReLU, since those have no
 * single right answer.
 */
export function writeOutputGrad(net: Checked, specs: readonly Spec[], pass: Pass): void {
  const { rowsAtKinks } = referenceFor(net, specs, pass.input);
  const gradient = seeded(1).floats(pass.outputGrad.size);
  for (const row of rowsAtKinks) gradient.fill(0, row * net.outputs, (row + 1) * net.outputs);
  pass.outputGrad.write(gradient);
}

/** Checks the output and each parameter's gradient, once both passes have run. Returns the input's gradient. */
export function expectMatchesReference(net: Checked, specs: readonly Spec[], pass: Pass): Float64Array {
  const { output, backward, gradients, tolerance } = referenceFor(net, specs, pass.input);
  expectNear(pass.output.readSync(), output, tolerance);
  const outputGrad = new Float64Array(output.length);
  outputGrad.set(pass.outputGrad.readSync());
  const inputGrad = backward(outputGrad);
  let offset = 0;
  for (const gradient of Object.values(net.parameterGradients)) {
    expectNear(gradient.readSync(), gradients.subarray(offset, offset + gradient.size), tolerance);
    offset += gradient.size;
  }
  return inputGrad;
}

/** Checks that the last member has the outputs of a lone network with its seed, and nearly its gradients. */
export function expectLastMemberLikeLone(
  device: Device,
  specs: readonly Spec[],
  [members, rows, inputs]: number[],
): void {
  const last = (all: Float32Array): Float32Array => all.slice(-all.length / members);
  const [together, lone] = [members, undefined].map((count) => {
    const net = new Network(device, layersOf(specs), { inputs, members: count, seed: count ? 1 : members });
    const [values, outputGrad] = [inputs, net.outputs].map((width) =>
      seeded(width).floats(members * rows * width),
    );
    const pass = net.bind(
      count
        ? perMember(device.from(values, [members, rows, inputs]))
        : device.from(last(values), [rows, inputs]),
    );
    pass.outputGrad.write(count ? outputGrad : last(outputGrad));
    pass.forward();
    pass.backward();
    return { outputs: pass.output.readSync(), gradients: net.gradients.readSync() };
  });
  expectSame(last(together.outputs), lone.outputs);
  expectNear(last(together.gradients), lone.gradients, 1e-4);
}
