import { ReplayBuffer } from '@warpline/replay-buffer';

export const range = (count, from = 0) => Array.from({ length: count }, (_, index) => from + index);

export const PROPORTIONAL = { alpha: 1, epsilon: 0, beta: 1 };

// For buffers whose rows are just a number, `id`.
export function helpersFor(device, run) {
  const floats = (values) => device.from(Float32Array.from(values));
  const integers = (values) => device.from(Int32Array.from(values));

  function add(buffer, ids) {
    const id = integers(ids);
    run(() => buffer.add({ id }));
  }

  function gather(buffer, slots) {
    const [batch, given] = [buffer.createBatch(slots.length), integers(slots)];
    run(() => buffer.gather(batch, given));
    return batch;
  }

  function sample(buffer, size, times = 1) {
    const batch = buffer.createBatch(size);
    run(() => buffer.sample(batch), times);
    return batch;
  }

  function update(buffer, batch, errors, options) {
    const onDevice = floats(errors);
    run(() => buffer.updatePriorities(batch, onDevice, options));
  }

  function filled(count, options = {}) {
    const buffer = new ReplayBuffer(device, {
      capacity: count,
      seed: 1,
      fields: { id: { dtype: 'i32' } },
      ...options,
    });
    add(buffer, range(count));
    return buffer;
  }

  function withErrors(errors, prioritized = PROPORTIONAL, options = {}) {
    const buffer = filled(errors.length, { prioritized, ...options });
    update(buffer, gather(buffer, range(errors.length)), errors);
    return buffer;
  }

  const stored = (buffer) => [...buffer.tree.priorities.readSync()];
  return { floats, integers, add, gather, sample, update, filled, withErrors, stored };
}
