// Random operations, on the buffer and on a plain model.
import { ReplayBuffer } from '@warpline/replay-buffer';
import { describeRuns, expectClose, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { Model } from './model.ts';

const plainFields = {
  obs: { dtype: 'f32', shape: [4] },
  next: { dtype: 'f32', shape: [3], store: 'bf16' },
  reward: { dtype: 'f32' },
  terminated: { dtype: 'u8' },
  truncated: { dtype: 'f32' },
};
const prioritized = { alpha: 0.7, epsilon: 0.01, beta: { from: 0.3, to: 0.9, steps: 6 } };
const nStep = {
  n: 3,
  gamma: 0.9,
  reward: 'reward',
  terminated: 'terminated',
  truncated: 'truncated',
  next: 'next',
};
const flags = { terminated: 'terminated', truncated: 'truncated' };

const setups = {
  uniform: { capacity: 37 },
  'one slot': { capacity: 1, prioritized },
  prioritized: { capacity: 601, prioritized },
  'n-step': { capacity: 50, nStep },
  'long n-step in 3 environments': {
    capacity: 300,
    envs: 3,
    prioritized,
    nStep: { ...nStep, n: 40 },
    ending: 0.01,
  },
  'uniform sequences in 2 environments': { capacity: 14, envs: 2, nStep, sequence: { length: 3 } },
  sequences: { capacity: 23, sequence: { length: 5, ...flags } },
  'sequences as long as the ring': { capacity: 8, envs: 2, prioritized, sequence: { length: 4, ...flags } },
  'every option': { capacity: 520, envs: 4, prioritized, nStep, sequence: { length: 6 } },
  'weights of mean 1': { capacity: 90, prioritized: { ...prioritized, normalize: 'batch-mean' } },
  "weights by the buffer's largest": {
    capacity: 700,
    envs: 2,
    prioritized: { ...prioritized, normalize: 'buffer-max' },
  },
  'shuffled sequences': { capacity: 60, envs: 3, shuffled: true, sequence: { length: 2 } },
  'sequences that cover starts': { capacity: 60, envs: 2, nStep, sequence: { length: 4, coverStarts: true } },
  'frames in two steps': { capacity: 2, frame: { dtype: 'u8', shape: [3], stack: 4 } },
  'scaled frames': {
    capacity: 70,
    frame: { dtype: 'u8', shape: [65], stack: 4, scale: 1 / 255 },
    ending: 0.15,
  },
  'frames of 16 bits, with n-step returns': {
    capacity: 60,
    envs: 3,
    nStep,
    frame: { dtype: 'f32', shape: [67], store: 'f16', stack: 2, padding: 'zeros' },
  },
  'frames with every option': {
    capacity: 520,
    envs: 4,
    prioritized: { ...prioritized, normalize: 'buffer-max' },
    nStep,
    sequence: { length: 3 },
    frame: { dtype: 'u8', shape: [5], stack: 3, scale: 2 },
  },
};

function randomRow(random, ending) {
  return {
    obs: [...random.floats(4)],
    next: [...random.integers(3, 256)],
    reward: Math.fround(random.normal()),
    terminated: Number(random.uniform() < ending),
    truncated: Number(random.uniform() < ending),
  };
}

// Now and then, a frame is not the `nextFrame` before it, although no flag is set.
function addFrames(rows, model, random, [width]) {
  for (const [index, row] of rows.entries()) {
    const before = rows[index - model.envs] ?? model.history.at(index - model.envs);
    row.frame = before ? [...before.nextFrame] : [...random.integers(width, 256)];
    if (random.below(12) === 0) row.frame[random.below(width)] ^= 1;
    row.nextFrame = [...random.integers(width, 256)];
  }
}

function stackOf(frames, { stack, padding, scale = 1 }) {
  const filler = frames[0].map((value) => (padding === 'zeros' ? 0 : value));
  return [...Array(stack).fill(filler), ...frames]
    .slice(-stack)
    .flat()
    .map((value) => Math.fround(value * Math.fround(scale)));
}

function expectBatch(model, batch, { frame, sequence }, isDrawn = false) {
  const transitions = [...batch.indices].map((slot, draw) => {
    const row = model.drawable(slot);
    const before = row.serial - model.envs >= model.oldest && model.later(row, -1);
    const isFirst = !before || before.isGap || model.episode(before, 2).length === 1;
    return model.transitions(
      row,
      isDrawn && sequence?.coverStarts && isFirst ? batch.lengths[draw] : undefined,
    );
  });
  const column = (width, read) =>
    transitions.flat().flatMap((step) => (step ? read(step) : Array(width).fill(0)));
  expectSame(
    batch.fields.obs,
    column(4, ({ first }) => first.obs),
  );
  expectSame(
    batch.fields.reward,
    column(1, ({ first }) => first.reward),
  );
  expectSame(
    batch.fields.next,
    column(3, ({ last }) => last.next),
  );
  expectSame(
    batch.fields.terminated,
    column(1, ({ last }) => last.terminated),
  );
  expectSame(
    batch.fields.truncated,
    column(1, ({ last }) => last.truncated),
  );
  if (frame) {
    const width = frame.stack * frame.shape[0];
    expectSame(
      batch.fields.frame,
      column(width, ({ first }) => stackOf(first.frames, frame)),
    );
    expectSame(
      batch.fields.nextFrame,
      column(width, ({ last }) => stackOf([...last.frames, last.nextFrame], frame)),
    );
  }
  if (model.nStep) {
    expectClose(
      batch.returns,
      column(1, ({ sum }) => sum),
    );
    expectClose(
      batch.discounts,
      column(1, ({ discount }) => discount),
    );
  }
  if (model.length > 1) {
    expectSame(
      batch.mask,
      column(1, () => 1),
    );
    expectSame(
      batch.lengths,
      transitions.map((steps) => steps.filter(Boolean).length),
    );
  }
}

describeRuns(
  'against a model',
  (device, run) => {
    function operationsOn(buffer, model, random, setup) {
      const { ending = 0.08, frame } = setup;
      const fields = { ...plainFields, ...(frame && { frame, nextFrame: frame }) };
      const pending = [];
      const remember = (batch, rows) =>
        pending.push({ source: random.below(2) ? batch : batch.readSync(), rows });

      function add() {
        const steps =
          random.below(6) === 0 ? random.below((2.5 * model.capacity) / model.envs) : random.below(30);
        const rows = Array.from({ length: steps * model.envs }, () => randomRow(random, ending));
        if (frame) addFrames(rows, model, random, frame.shape);
        const errors = model.prioritized && random.below(2) ? random.floats(rows.length, -9, 9) : undefined;
        const odds = random.below(2) ? 3 : 30;
        const keep = random.below(2) ? rows.map(() => random.below(odds)) : undefined;
        const tensors = {};
        for (const [name, { dtype, shape = [] }] of Object.entries(fields)) {
          tensors[name] = device.tensor(dtype, [steps, model.envs, ...shape]);
          tensors[name].write(rows.flatMap((row) => row[name]));
        }
        const options = {
          keep: keep && device.from(Uint8Array.from(keep)),
          errors: errors && device.from(errors),
        };
        run(() => buffer.add(tensors, options));
        model.add(rows, keep, errors);
      }

      function sample() {
        const batch = buffer.createBatch(1 + random.below(20));
        run(() => buffer.sample(batch));
        if (model.drawableSlots().length === 0) {
          expect(() => batch.readSync()).toThrow(/ReplayBuffer.sample/);
          return;
        }
        const read = batch.readSync();
        const rows = [...read.indices].map((slot) => model.drawable(slot));
        expectBatch(model, read, setup, true);
        expectClose(read.weights, model.weights(rows));
        remember(batch, rows);
      }

      function gather() {
        const drawable = model.drawableSlots();
        if (drawable.length === 0) return;
        const slots = random.integers(12, drawable.length).map((index) => drawable[index]);
        const [batch, given] = [buffer.createBatch(12), device.from(slots)];
        run(() => buffer.gather(batch, given));
        expectSame(batch.indices.readSync(), slots);
        expectBatch(model, batch.readSync(), setup);
        remember(
          batch,
          [...slots].map((slot) => model.drawable(slot)),
        );
      }

      function update() {
        if (!model.prioritized || pending.length === 0) return;
        const { source, rows } = pending.at(-1 - random.below(Math.min(pending.length, 3)));
        const errors = random.floats(rows.length, -9, 9);
        const [health, actions] = [random.below(8) / 4, random.integers(rows.length, 3)];
        const mean = actions.reduce((sum, action) => sum + action) / rows.length;
        if ('read' in source) {
          const [onDevice, diversity] = [device.from(errors), { health, actions: device.from(actions) }];
          run(() => buffer.updatePriorities(source, onDevice, { diversity }));
        } else {
          buffer.updatePriorities(source, errors, { diversity: { health, actions } });
        }
        const boosts = Array.from(actions, (action) => 1 + 2 * (1 - health) * Math.abs(action - mean));
        model.update(rows, errors, health < 0.8 ? boosts : undefined);
      }

      function sometimesClear() {
        if (random.below(4) > 0) return;
        run(() => buffer.clear());
        model.clear();
      }

      function endEpisodes() {
        run(() => buffer.endEpisodes());
        model.endEpisodes();
      }

      return [endEpisodes, add, add, add, sample, sample, gather, update, update, update, sometimesClear];
    }

    test.each(Object.keys(setups))('%s', (name) => {
      const { ending, frame, ...options } = setups[name];
      const fields = { ...plainFields, ...(frame && { frame, nextFrame: { nextOf: 'frame' } }) };
      const random = seeded(options.capacity);
      const [buffer, model] = [
        new ReplayBuffer(device, { fields, ...options }),
        new Model({ ...options, stack: frame?.stack }),
      ];
      const operations = operationsOn(buffer, model, random, setups[name]);
      for (let iteration = 0; iteration < (device.kind === 'cpu' ? 300 : 70); iteration++) {
        operations[random.below(operations.length)]();
        expect(buffer.sizeSync()).toBe(model.size);
        if (!buffer.tree) continue;
        const priorities = model.priorities();
        expectClose(buffer.tree.priorities.readSync(), priorities, { relative: 3e-7, absolute: 0 });
        expectClose([buffer.tree.totalSync()], [priorities.reduce((sum, priority) => sum + priority)]);
      }
    });
  },
  { portable: true },
);
