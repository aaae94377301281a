import { AdamW } from '@warpline/nn';
import { expectClose, type Workload } from '@warpline/testing/bench';
import {
  build,
  expectMatchesReference,
  forecaster,
  Q_NETWORK,
  writeOutputGrad,
} from '../test/support/networks.ts';
import type { Spec } from '../test/support/reference.ts';

// A forward pass, a backward pass and AdamW with clipping and a target.
function training(
  id: string,
  title: string,
  specs: Spec[],
  shape: number[],
  rest: Partial<Workload> = {},
): Workload {
  return {
    id: `nn/${id}`,
    title: `nn: forward, backward and AdamW: ${title}`,
    ...rest,
    prepare(device) {
      const { net, input } = build(device, specs, shape);
      const pass = net.bind(input);
      const target = { network: net.clone(), rate: 0.02 };
      const adam = new AdamW(net, { learningRate: 1e-6, clipNorm: 1, target });
      writeOutputGrad(net, specs, pass);
      return {
        run(): void {
          pass.forward();
          pass.backward();
          adam.step();
        },
        check(): void {
          pass.forward();
          pass.backward();
          expectMatchesReference(net, specs, pass);
          adam.step();
          const squares = net.gradients.readSync().reduce((total, gradient) => total + gradient ** 2, 0);
          expectClose(adam.gradientNorm.readSync(), [Math.sqrt(squares)]);
        },
      };
    },
  };
}

const ODD: Spec[] = [
  { dense: 61 },
  { residual: [{ filter: 31 }] },
  { residual: [{ dense: 127, activation: 'relu' }, { dense: 61 }] },
  { dense: 47 },
];

/** The trainer's two networks, without its k-winners layer. */
export const workloads: Workload[] = [
  training('forecaster', 'the forecaster, 256 windows of 32', forecaster(), [256, 32, 64]),
  training('forecaster-odd', 'the forecaster at odd sizes', ODD, [255, 31, 63], {
    hardCaseOf: 'nn/forecaster',
  }),
  training('q-network', '72 → 128 → 3, 256 rows', Q_NETWORK, [256, 72]),
  training('q-network-2560', '72 → 128 → 3, 2,560 rows', Q_NETWORK, [2560, 72], { tenTimes: 'nn/q-network' }),
];
