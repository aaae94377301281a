import { type Device, openDevice, Random, type Tensor } from '@warpline/cuda-core';
import { computeLosses, type LossTerm } from '@warpline/losses';
import { expectClose, type Prepared, seeded, type Workload } from '@warpline/testing/bench';

type Floats = Tensor<'f32'>;

const STEPS = 32;

function uniform(device: Device, shape: number[]): Floats {
  const tensor = device.tensor('f32', shape);
  using random = new Random(device, tensor.size);
  random.uniform(tensor);
  return tensor;
}

// Direction, profit and size at three horizons on every row, and three distributions on the newest.
function forecasterTerms(device: Device, batch: number, maskedShare: number, gradient: Floats): LossTerm[] {
  const random = seeded(1);
  const [head, weights] = [uniform(device, [...gradient.shape]), uniform(device, [STEPS, batch])];
  const labelAt = (_: number, at: number): number =>
    at % 15 < 3 && random.uniform() < maskedShare ? Number.NaN : random.below(2);
  const labels = device.from(new Float32Array(STEPS * batch * 15).map(labelAt), [STEPS, batch, 15]);
  const bins = device.from(random.integers(batch * 3, 11), [1, batch, 3]);
  const everyRow = (from: number, to: number) => ({
    gradient: gradient.columns(from, to),
    sampleWeights: weights,
  });
  const distribution = (horizon: number): LossTerm => ({
    kind: 'softmaxCrossEntropy',
    logits: head.rows(STEPS - 1).columns(15 + 11 * horizon, 26 + 11 * horizon),
    gradient: gradient.rows(STEPS - 1).columns(15 + 11 * horizon, 26 + 11 * horizon),
    labels: bins.columns(horizon, horizon + 1),
    sampleWeights: weights.rows(STEPS - 1),
    meanOver: 'all',
  });
  return [
    { kind: 'smoothness', logits: head.columns(0, 3), lambda: uniform(device, [3]), ...everyRow(0, 3) },
    {
      kind: 'binaryCrossEntropy',
      logits: head.columns(0, 3),
      labels: labels.columns(0, 3),
      accumulate: true,
      meanOver: maskedShare > 0 ? 'labelled' : 'all',
      ...everyRow(0, 3),
    },
    {
      kind: 'binaryCrossEntropy',
      logits: head.columns(3, 9),
      labels: labels.columns(3, 9),
      positiveWeights: uniform(device, [batch, 6]),
      meanOver: 'all',
      ...everyRow(3, 9),
    },
    {
      kind: 'huber',
      predictions: head.columns(9, 15),
      targets: labels.columns(9, 15),
      meanOver: 'all',
      ...everyRow(9, 15),
    },
    ...[0, 1, 2].map(distribution),
  ];
}

function tdTerms(device: Device, batch: number, gradient: Floats): LossTerm[] {
  const [q, nextQ, nextTargetQ] = [0, 1, 2].map((index) =>
    uniform(device, [3, batch, 3])
      .rows(index, index + 1)
      .reshape([batch, 3]),
  );
  const actions = device.from(seeded(1).integers(batch, 3));
  const [rewards, sampleWeights, tdErrors] = [0, 1, 2].map(() => uniform(device, [batch]));
  return [
    {
      kind: 'doubleDqn',
      q,
      nextQ,
      nextTargetQ,
      actions,
      rewards,
      discounts: 0.9,
      sampleWeights,
      tdErrors,
      gradient,
    },
  ];
}

// Checked against the same terms on the CPU back end, which the tests hold to a float64 reference.
function lossesOf(
  shape: number[],
  termsOf: (device: Device, gradient: Floats) => LossTerm[],
): Workload['prepare'] {
  function setUp(device: Device): { run(): void; results(): number[] } {
    const gradient = device.tensor('f32', shape);
    const terms = termsOf(device, gradient);
    const values = device.tensor('f32', [terms.length]);
    const reporting = terms.map((term, index) => ({ ...term, loss: values.rows(index, index + 1) }));
    const run = (): void => computeLosses(reporting);
    return { run, results: () => [...values.readSync(), ...gradient.readSync()] };
  }
  return (device): Prepared => {
    const own = setUp(device);
    const check = (): void => {
      using cpu = openDevice('cpu', { threads: 1 });
      const expected = setUp(cpu);
      own.run();
      expected.run();
      expectClose(own.results(), expected.results(), { absolute: 1e-9, relative: 1e-4 });
    };
    return { run: own.run, check };
  };
}

function forecaster(batch: number, maskedShare: number): Workload['prepare'] {
  return lossesOf([STEPS, batch, 48], (device, gradient) =>
    forecasterTerms(device, batch, maskedShare, gradient),
  );
}

/** The benchmarks of `computeLosses`. */
export const workloads: Workload[] = [
  {
    id: 'losses/forecaster',
    title: 'losses: seven terms on the columns of one [32, 256, 48] output, one of them a masked mean',
    prepare: forecaster(256, 0.5),
  },
  {
    id: 'losses/unmasked',
    title: 'losses: seven terms on [32, 256, 48], with no masked mean',
    prepare: forecaster(256, 0),
  },
  {
    id: 'losses/ten-times',
    title: 'losses: seven terms on [32, 2560, 48]',
    tenTimes: 'losses/forecaster',
    prepare: forecaster(2560, 0.5),
  },
  {
    id: 'losses/double-dqn',
    title: 'losses: double DQN, 256 rows of 3 actions',
    prepare: lossesOf([256, 3], (device, gradient) => tdTerms(device, 256, gradient)),
  },
];
