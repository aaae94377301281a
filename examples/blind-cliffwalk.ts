// Blind Cliffwalk (Schaul, Quan, Antonoglou and Silver, 2016) shows why prioritized replay helps. Only one of
// 2^n action sequences is rewarded, so the few informative transitions are outnumbered by thousands of
// failures. Prioritized sampling finds them much sooner than uniform sampling.
// Run it with: pnpm tsx examples/blind-cliffwalk.ts
import { type Device, openDevice, Random } from '@warpline/cuda-core';
import { ReplayBuffer } from '@warpline/replay-buffer';

const LEARNING_RATE = 0.25;
const SOLVED_ERROR = 1e-3;
const TERMINAL = -1;

const fields = {
  state: { dtype: 'i32' },
  action: { dtype: 'i32' },
  reward: { dtype: 'f32' },
  next: { dtype: 'i32' },
} as const;

type Transition = Record<keyof typeof fields, number>;

// The correct action alternates between states, so that no action is good everywhere.
const correctAction = (state: number): number => state % 2;

// The transitions of every possible sequence of actions.
function allTransitions(states: number): Transition[] {
  const transitions: Transition[] = [];
  for (let sequence = 0; sequence < 2 ** states; sequence++) {
    for (let state = 0; state !== TERMINAL; ) {
      const action = (sequence >> state) & 1;
      const [isCorrect, isLast] = [action === correctAction(state), state === states - 1];
      const next: number = isCorrect && !isLast ? state + 1 : TERMINAL;
      transitions.push({ state, action, reward: Number(isCorrect && isLast), next });
      state = next;
    }
  }
  return transitions;
}

function initialQValues(device: Device, seed: number, count: number): Float32Array {
  using random = new Random(device, seed);
  using values = device.tensor('f32', [count]);
  random.normal(values, { deviation: 0.1 });
  return values.readSync();
}

/**
 * Counts the single-transition Q-learning updates that it takes to bring the Q-table close to the true
 * values.
 */
function updatesToLearn(device: Device, states: number, seed: number, byPriority: boolean): number {
  const transitions = allTransitions(states);
  const prioritized = byPriority && { alpha: 1, epsilon: 1e-4 };
  using buffer = new ReplayBuffer(device, { capacity: transitions.length, seed, fields, prioritized });
  for (const transition of transitions) buffer.add(transition);
  using batch = buffer.createBatch(1);

  const gamma = 1 - 1 / states;
  const q = initialQValues(device, seed, 2 * states);
  const trueQ = q.map((_, cell) =>
    cell % 2 === correctAction(cell >> 1) ? gamma ** (states - 1 - (cell >> 1)) : 0,
  );
  const meanSquaredError = (): number =>
    q.reduce((sum, value, cell) => sum + (value - trueQ[cell]) ** 2, 0) / q.length;

  let updates = 0;
  for (; meanSquaredError() >= SOLVED_ERROR; updates++) {
    buffer.sample(batch);
    const rows = batch.readSync();
    const { state, action, reward, next } = rows.fields;
    const cell = 2 * state[0] + action[0];
    const nextValue = next[0] === TERMINAL ? 0 : Math.max(q[2 * next[0]], q[2 * next[0] + 1]);
    const error = reward[0] + gamma * nextValue - q[cell];
    q[cell] += LEARNING_RATE * error;
    if (byPriority) buffer.updatePriorities(rows, error);
  }
  return updates;
}

/** The median of `updatesToLearn` over ten seeds, for uniform and for prioritized sampling. */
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
  console.log(`Updates until the Q-values converge, median of ten seeds, on ${device.name}`);
  for (const states of [6, 8, 10]) {
    const { uniform, prioritized } = compareReplay(device, states);
    const ratio = (uniform / prioritized).toFixed(1);
    console.log(`${states} states: uniform ${uniform}, prioritized ${prioritized}, ${ratio} times fewer`);
  }
}
