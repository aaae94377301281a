export async function prioritized({ use, device, library }) {
  const buffer = use(library.ReplayBuffer, device, {
    capacity: 20,
    seed: 1,
    fields: { state: { dtype: 'f32', shape: [4], store: 'bf16' }, action: { dtype: 'i32' } },
    prioritized: { alpha: 0.6, epsilon: 1e-6, beta: { from: 0.4, to: 1, steps: 10 } },
  });
  const rows = { state: device.tensor('f32', [3, 4]), action: device.tensor('i32', [3]) };
  use(buffer, 'add', { state: [1, 2, 3, 4], action: 1 });
  use(buffer, 'add', rows, { keep: device.from(Uint8Array.of(1, 0, 1)) });
  use(buffer, 'add', { state: new Float32Array(8), action: [0, 1] }, { keep: [true, true] });
  const batch = use(buffer, 'createBatch', 5, { into: { state: device.tensor('f32', [5, 4]) } });
  use(buffer, 'sample', batch);
  use(buffer, 'updatePriorities', batch, device.tensor('f32', [5]), {
    diversity: { health: device.tensor('f32', [1]), actions: batch.fields.action, below: 0.8, strength: 2 },
  });
  use(buffer, 'gather', batch, device.tensor('i32', [5]));
  use(buffer, 'gather', batch, [0, 1, 2, 3, 4]);
  use(buffer, 'updatePriorities', await use(batch, 'read'), new Float32Array(5));
  use(batch, 'readSync');
  await use(buffer, 'size');
  for (const method of ['sizeSync', 'state', 'settings', 'afterRestore', 'clear']) use(buffer, method);
}

function episodes({ use, device, library }, options) {
  const [number, flag] = [{ dtype: 'f32' }, { dtype: 'u8' }];
  const fields = { reward: number, next: number, done: flag, cut: flag };
  const buffer = use(library.ReplayBuffer, device, { capacity: 16, envs: 2, fields, ...options });
  const steps = Object.entries(fields).map(([name, { dtype }]) => [name, device.tensor(dtype, [11, 2])]);
  use(buffer, 'add', Object.fromEntries(steps));
  use(buffer, 'endEpisodes');
  use(buffer, 'add', { reward: [1, 2], next: [3, 4], done: [0, 0], cut: [0, 0] }, { keep: [0, 1] });
  const batch = use(buffer, 'createBatch', 4);
  use(buffer, 'sample', batch);
  use(buffer, 'gather', batch, batch.indices);
}

const ends = { terminated: 'done', truncated: 'cut' };

export const nSteps = (world) =>
  episodes(world, { shuffled: true, nStep: { n: 3, gamma: 0.9, reward: 'reward', next: ['next'], ...ends } });
export const sequences = (world) =>
  episodes(world, { prioritized: true, sequence: { length: 3, coverStarts: false, ...ends } });

export function frames({ use, device, library }) {
  const obs = { dtype: 'u8', shape: [4], stack: 3, padding: 'zeros', scale: 0.5 };
  const buffer = use(library.ReplayBuffer, device, {
    capacity: 8,
    fields: { obs, next: { nextOf: 'obs' }, done: { dtype: 'u8' } },
    prioritized: { normalize: 'buffer-max' },
  });
  const rows = {
    obs: device.tensor('u8', [9, 4]),
    next: device.tensor('u8', [9, 4]),
    done: device.tensor('u8', [9]),
  };
  use(buffer, 'add', rows, { errors: device.from(new Float32Array(9).fill(2)) });
  use(buffer, 'sample', use(buffer, 'createBatch', 2, { into: { next: device.tensor('f32', [2, 3, 4]) } }));
}
