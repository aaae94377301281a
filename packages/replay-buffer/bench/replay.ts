import { cast, type Device, type Tensor } from '@warpline/cuda-core';
import { expectClose, expectSame, type Prepared, type Workload } from '@warpline/testing/bench';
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

export function expectRows({ buffer, batch }: Setup, slots: Int32Array): void {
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
    const lowest = indices.reduce((least, slot) => Math.min(least, priorities[slot]), Infinity);
    expectClose(
      weights,
      Array.from(indices, (slot) => (priorities[slot] / lowest) ** -beta),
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

function prepareAdd(device: Device): Prepared {
  const { buffer, batch, random } = setUp(device, { capacity: 2 ** 20 });
  const rows = randomRows(random, batch.size);
  const run = (): void => buffer.add(rows);
  function check(): void {
    run();
    buffer.gather(batch, [...Array(batch.size).keys()]);
    expectSame(batch.fields.next.readSync(), rows.next.readSync());
    expectSame(
      buffer.state().priorities.rows(0, batch.size).readSync() as Float32Array,
      Array(batch.size).fill(1),
    );
  }
  return { run, check };
}

const capacity = 2 ** 20;
const [hard, tenTimes] = [{ hardCaseOf: USUAL }, { tenTimes: USUAL }];

export const workloads: Workload[] = [
  step('step-2^20', 'sample 256, weights, gather 2 × 128 f32 and 3 scalars, update; 2^20 rows', { capacity }),
  step('step-bf16', 'a step with observations stored as bf16', { capacity, store: 'bf16' }, {}),
  { id: 'replay/add-256', title: 'replay: add 256 rows', prepare: prepareAdd },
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
