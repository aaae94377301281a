import { cast, type Device, type Tensor } from '@warpline/cuda-core';
import { expectClose, expectSame, type Prepared, type Workload } from '@warpline/testing/bench';
import { prepareFrameAdd, prepareFrameSample } from './episodes.ts';
import { PRIORITIZED, randomRows, type Setup, type Sizes, setUp } from './transitions.ts';

const USUAL = 'replay/step-2^20';
const MAX_CHECKED_DRAWS = 256;

function prioritiesOf({ buffer }: Setup): Float32Array {
  return buffer.state().priorities.readSync() as Float32Array;
}

function valuesOf(tensor: Tensor): Float64Array {
  using wide = tensor.device.tensor('f64', tensor.shape);
  cast(tensor, wide);
  return wide.readSync();
}

function expectRows({ buffer, batch }: Setup, slots: Int32Array): void {
  for (const [name, gathered] of Object.entries(batch.fields)) {
    const [stored, rows] = [buffer.state()[`fields.${name}`], valuesOf(gathered)];
    const width = rows.length / slots.length;
    for (let draw = 0; draw < slots.length; draw += Math.ceil(slots.length / MAX_CHECKED_DRAWS) * 5) {
      const row = valuesOf(stored.rows(slots[draw], slots[draw] + 1));
      expectSame(rows.subarray(draw * width, (draw + 1) * width), row);
    }
  }
}

export function stepOn(setup: Setup): Prepared {
  const { buffer, batch, errors } = setup;
  const { alpha, epsilon, beta } = PRIORITIZED;
  function run(): void {
    buffer.sample(batch);
    buffer.updatePriorities(batch, errors);
  }
  function check(): void {
    const priorities = prioritiesOf(setup);
    run();
    const { indices, weights } = batch.readSync();
    expectRows(setup, indices);
    const raw = Array.from(indices, (slot) => priorities[slot] ** -beta);
    const divisor = {
      'batch-max': raw.reduce((most, weight) => Math.max(most, weight)),
      'batch-mean': raw.reduce((sum, weight) => sum + weight) / raw.length,
      'buffer-max':
        priorities.reduce((least, priority) => Math.min(least, priority || least), Infinity) ** -beta,
    }[setup.normalize ?? 'batch-max'];
    expectClose(
      weights,
      raw.map((weight) => weight / divisor),
    );
    for (const [draw, error] of errors.readSync().entries())
      priorities[indices[draw]] = (Math.abs(error) + epsilon) ** alpha;
    expectClose(prioritiesOf(setup), priorities);
  }
  return { run, check };
}

function step(id: string, title: string, sizes: Sizes, more: Partial<Workload> = {}): Workload {
  return {
    id: `replay/${id}`,
    title: `replay: ${title}`,
    prepare: (device) => stepOn(setUp(device, sizes)),
    ...more,
  };
}

// Every error is the largest there is and the other rows' priorities are tiny, so the mass stays where it is.
function prepareOneHeavyRow(device: Device): Prepared {
  const setup = setUp(device, { capacity: 2 ** 20 });
  setup.buffer.tree?.priorities.write(
    new Float32Array(2 ** 20).fill(1e-12).fill(1e6 ** PRIORITIZED.alpha, 777_777, 777_778),
  );
  setup.buffer.tree?.rebuild();
  setup.errors.write(new Float32Array(setup.batch.size).fill(1e6));
  return stepOn(setup);
}

/** Adds a batch's worth of rows to a full buffer. */
export function prepareAdd(device: Device, sizes: Sizes, withErrors = false): Prepared {
  const { buffer, batch, errors, random } = setUp(device, sizes);
  const rows = randomRows(random, batch.size, sizes.width);
  const run = (): void => buffer.add(rows, withErrors ? { errors } : {});
  function check(): void {
    run();
    buffer.gather(batch, [...Array(batch.size).keys()]);
    expectSame(batch.fields.next.readSync(), rows.next.readSync());
    if (!buffer.tree) return;
    const { alpha, epsilon } = PRIORITIZED;
    const expected = errors
      .readSync()
      .map((error) => (withErrors ? (Math.abs(error) + epsilon) ** alpha : 1));
    expectClose(buffer.tree.priorities.rows(0, batch.size).readSync(), expected);
  }
  return { run, check };
}

/** Draws from a full buffer without priorities. */
export function prepareSample(device: Device, sizes: Sizes): Prepared {
  const setup = setUp(device, { ...sizes, isUniform: true });
  const run = (): void => setup.buffer.sample(setup.batch);
  function check(): void {
    run();
    const slots = setup.batch.indices.readSync();
    expectRows(setup, slots);
    if (sizes.shuffled) expectSame([new Set(slots).size], [slots.length]);
  }
  return { run, check };
}

const capacity = 2 ** 20;
const small = { capacity: 10_000, width: 4, isUniform: true };
const atari = { capacity: 2 ** 14, width: 84 * 84, stack: 4 };
const [hard, tenTimes] = [{ hardCaseOf: USUAL }, { tenTimes: USUAL }];

export const workloads: Workload[] = [
  step('step-2^20', 'sample 256, weights, gather 2 × 128 f32 and 3 scalars, update; 2^20 rows', { capacity }),
  step('step-bf16', 'a step with observations stored as bf16', { capacity, store: 'bf16' }, {}),
  {
    id: 'replay/add-256',
    title: 'replay: add 256 rows',
    prepare: (device) => prepareAdd(device, { capacity }),
  },
  {
    id: 'replay/small-add',
    title: 'replay: add 10 rows of 2 × 4 f32 and 3 scalars, without priorities',
    prepare: (device) => prepareAdd(device, { ...small, batchSize: 10 }),
  },
  {
    id: 'replay/small-sample',
    title: 'replay: sample 128 such rows uniformly',
    prepare: (device) => prepareSample(device, { ...small, batchSize: 128 }),
  },
  {
    id: 'replay/atari-sample',
    title: 'replay: sample 32 stacks of 4 × 84 × 84 bytes and their next stacks, as f32',
    prepare: (device) => prepareFrameSample(device, { ...atari, batchSize: 32, scaled: true }),
  },
  {
    id: 'replay/atari-add',
    title: 'replay: add such frames from 16 environments',
    prepare: (device) => prepareFrameAdd(device, { ...atari, envs: 16 }),
  },
  {
    id: 'replay/one-heavy-row',
    title: 'replay: a step where one row holds nearly all the mass',
    prepare: prepareOneHeavyRow,
    ...hard,
  },
  step('all-duplicates', 'a step on one row, so every draw is the same', { capacity, rows: 1 }, hard),
  step('crowded', 'a step with only 4,000 of 2^20 slots filled', { capacity, rows: 4000 }, hard),
  step(
    'odd-sizes',
    'a step of batch 257, 2 × 127 f32, 1,000,003 rows',
    { capacity: 1_000_003, batchSize: 257, width: 127 },
    hard,
  ),
  step(
    'capacity-x10',
    'a step on 10 × 2^20 rows',
    { capacity: 10 * capacity },
    { ...tenTimes, gpuOnly: true },
  ),
  step('batch-x10', 'a step of batch 2,560', { capacity, batchSize: 2560 }, tenTimes),
  step('batch-65536', 'a step of batch 65,536', { capacity, batchSize: 65_536 }, { gpuOnly: true }),
];
