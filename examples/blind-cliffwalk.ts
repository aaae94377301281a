// Blind Cliffwalk (Schaul, Quan, Antonoglou and Silver, 2016). Only one of 2^n action sequences is rewarded, so
// the few transitions that teach anything hide among thousands of falls. Drawing by priority finds them.
// Run it with: pnpm tsx examples/blind-cliffwalk.ts
import { type Device, openDevice, Random } from '@warpline/cuda-core';
import { ReplayBuffer } from '@warpline/replay-buffer';

const STEP_SIZE = 0.25;
const SOLVED_ERROR = 1e-3;
const FALLEN = -1;

const fields = {
  state: { dtype: 'i32' },
  action: { dtype: 'i32' },
  reward: { dtype: 'f32' },
  next: { dtype: 'i32' },
} as const;

type Transition = Record<keyof typeof fields, number>;

// It alternates, so that no action is good everywhere.
const rightAction = (state: number): number => state % 2;

// Every step of every sequence of actions.
function allTransitions(states: number): Transition[] {
  const transitions: Transition[] = [];
  for (let sequence = 0; sequence < 2 ** states; sequence++) {
    for (let state = 0; state !== FALLEN; ) {
      const action = (sequence >> state) & 1;
      const [isRight, isLast] = [action === rightAction(state), state === states - 1];
      const next: number = isRight && !isLast ? state + 1 : FALLEN;
      transitions.push({ state, action, reward: Number(isRight && isLast), next });
      state = next;
    }
  }
  return transitions;
}

function smallValues(device: Device, seed: number, count: number): Float32Array {
  using random = new Random(device, seed);
  using values = device.tensor('f32', [count]);
  random.normal(values, { deviation: 0.1 });
  return values.readSync();
}

/** How many Q-learning updates, of one transition each, bring a table of values close to the true ones. */
function updatesToLearn(device: Device, states: number, seed: number, byPriority: boolean): number {
  const transitions = allTransitions(states);
  const prioritized = byPriority && { alpha: 1, epsilon: 1e-4 };
  using buffer = new ReplayBuffer(device, { capacity: transitions.length, seed, fields, prioritized });
  for (const transition of transitions) buffer.add(transition);
  using batch = buffer.createBatch(1);

  const gamma = 1 - 1 / states;
  const q = smallValues(device, seed, 2 * states);
  const truth = q.map((_, cell) =>
    cell % 2 === rightAction(cell >> 1) ? gamma ** (states - 1 - (cell >> 1)) : 0,
  );
  const meanSquaredError = (): number =>
    q.reduce((sum, value, cell) => sum + (value - truth[cell]) ** 2, 0) / q.length;

  let updates = 0;
  for (; meanSquaredError() >= SOLVED_ERROR; updates++) {
    buffer.sample(batch);
    const rows = batch.readSync();
    const { state, action, reward, next } = rows.fields;
    const cell = 2 * state[0] + action[0];
    const nextValue = next[0] === FALLEN ? 0 : Math.max(q[2 * next[0]], q[2 * next[0] + 1]);
    const error = reward[0] + gamma * nextValue - q[cell];
    q[cell] += STEP_SIZE * error;
    if (byPriority) buffer.updatePriorities(rows, error);
  }
  return updates;
}

/** The median of `updatesToLearn` over ten seeds, for each way to draw. */
export function compareReplay(device: Device, states: number): { uniform: number; prioritized: number } {
  function median(byPriority: boolean): number {
    const counts = Array.from({ length: 10 }, (_, seed) => updatesToLearn(device, states, seed, byPriority));
    counts.sort((a, b) => a - b);
    return (counts[4] + counts[5]) / 2;
  }
  return { uniform: median(false), prioritized: median(true) };
}

if (process.argv[1] === import.meta.filename) {
  using device = openDevice();
  console.log(`Updates until the values are learnt, median of ten seeds, on ${device.name}`);
  for (const states of [6, 8, 10]) {
    const { uniform, prioritized } = compareReplay(device, states);
    const ratio = (uniform / prioritized).toFixed(1);
    console.log(`${states} states: uniform ${uniform}, prioritized ${prioritized}, ${ratio} times fewer`);
  }
}
