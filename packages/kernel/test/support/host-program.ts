// Prints `same` if a kernel gives what its function gives. hosts.test.ts runs it in several ways.
import { openDevice } from '@warpline/cuda-core';
import { rowwise } from '@warpline/kernel';
import { CONFIG, clamp } from './helpers.ts';

interface Row {
  x: number;
}

const GAIN = [2.0, 0.25];

function step({ x }: Row) {
  const damp = (value: number) => value * GAIN[1];
  let [total, last] = [0, undefined];
  for (let turn = 0; turn < 100; turn++) {
    if (total > 20) break;
    if (x > 1) total += damp(x);
    else if (turn % 2 === 0) last = turn / 4;
  }
  if (typeof last === 'undefined') return { y: total };
  return { y: clamp(x, CONFIG.limits.speed) + last };
}

const wrong = ({ x }: Row) => ({ y: x + Math.random() });

const device = openDevice('cpu');
const values = new Float32Array([-3, 0.25, 2, 7]);
const [x, y] = [device.from(values), device.tensor('f32', [4])];
const [mode] = process.argv.slice(2);
try {
  rowwise(mode === 'mistake' ? wrong : step, mode === 'scope' ? { scope: { GAIN, CONFIG, clamp } } : {})(
    { x },
    { y },
  );
  console.log(
    y.readSync().every((found, row) => found === step({ x: values[row] }).y) ? 'same' : 'different',
  );
} catch (error) {
  if (mode !== 'mistake') throw error;
  console.log(error.message);
}
