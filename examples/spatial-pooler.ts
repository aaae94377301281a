// A spatial pooler (Cui, Ahmad and Hawkins, 2017) turns noisy binary patterns into stable sparse codes. Its
// inhibition step runs on the device, as KWinners. The synapses are plain arrays, so that the learning rule
// is easy to read.
// Run it with: pnpm tsx examples/spatial-pooler.ts
import { type Device, openDevice, Random } from '@warpline/cuda-core';
import { KWinners, topk } from '@warpline/topk';

const INPUT_BITS = 256;
const ACTIVE_BITS = 32;
const PATTERNS = 32;
const COLUMNS = 512;
const WINNERS = 16;
// The standard deviation of the noise that is added to a pattern's 0s and 1s before the top bits are taken.
// About a third of the active bits then move.
const NOISE = 0.45;
const CONNECTED_PERMANENCE = 0.5;
const PERMANENCE_INCREMENT = 0.05;
const PERMANENCE_DECREMENT = 0.02;

/** The quality of a pooler's codes. Each measure is a fraction from 0 to 1. */
export interface Quality {
  /** The winners that two noisy copies of one pattern have in common. */
  readonly stability: number;
  /** The winners that two different patterns have in common. */
  readonly confusion: number;
  /** The columns that win for any pattern. */
  readonly columnsUsed: number;
}

/** Returns a function that draws a noisy copy of every pattern, as lists of active bits. */
function noisyPatterns(device: Device, random: Random): () => Int32Array[] {
  const scores = device.tensor('f32', [PATTERNS, INPUT_BITS]);
  const mask = device.tensor('u8', [PATTERNS, INPUT_BITS]);
  const indices = device.tensor('i32', [PATTERNS, ACTIVE_BITS]);
  random.uniform(scores);
  topk(scores, ACTIVE_BITS, { mask });
  const clean = mask.readSync();
  return () => {
    random.normal(scores, { deviation: NOISE });
    scores.write(scores.readSync().map((noise, bit) => noise + clean[bit]));
    topk(scores, ACTIVE_BITS, { indices });
    return Array.from({ length: PATTERNS }, (_, row) => indices.rows(row, row + 1).readSync());
  };
}

class SpatialPooler {
  readonly #permanences: Float32Array;
  readonly #inhibition: KWinners;

  constructor(device: Device, random: Random, boostStrength: number) {
    using drawn = device.tensor('f32', [COLUMNS, INPUT_BITS]);
    random.uniform(drawn);
    this.#permanences = drawn.readSync();
    this.#inhibition = new KWinners(device, { units: COLUMNS, k: WINNERS, boostStrength, period: 20 });
  }

  /** The winning columns for each input. */
  encode(inputs: Int32Array[], training: boolean): number[][] {
    const { device } = this.#inhibition;
    const columns = [...Array(COLUMNS).keys()];
    const overlaps = inputs.flatMap((bits) => columns.map((column) => this.#overlap(column, bits)));
    using input = device.from(Float32Array.from(overlaps), [inputs.length, COLUMNS]);
    using output = device.tensor('f32', input.shape);
    this.#inhibition.forward({ input, output, training });
    const kept = output.readSync();
    return inputs.map((_, row) => columns.filter((column) => kept[row * COLUMNS + column] > 0));
  }

  /** Hebbian learning: each winner strengthens its synapses to active bits, and weakens the others. */
  learn(inputs: Int32Array[]): void {
    for (const [row, winners] of this.encode(inputs, true).entries()) {
      const changes = new Float32Array(INPUT_BITS).fill(-PERMANENCE_DECREMENT);
      for (const bit of inputs[row]) changes[bit] = PERMANENCE_INCREMENT;
      for (const column of winners) {
        const synapses = this.#permanences.subarray(column * INPUT_BITS, (column + 1) * INPUT_BITS);
        synapses.set(synapses.map((permanence, bit) => Math.min(1, Math.max(0, permanence + changes[bit]))));
      }
    }
  }

  #overlap(column: number, bits: Int32Array): number {
    let connected = 0;
    for (const bit of bits)
      connected += Number(this.#permanences[column * INPUT_BITS + bit] >= CONNECTED_PERMANENCE);
    return connected;
  }
}

function sharedWinners(first: number[][], second: number[][]): number {
  const shared = first.flatMap((winners, row) => winners.filter((column) => second[row].includes(column)));
  return shared.length / (first.length * WINNERS);
}

/** Trains a pooler on every pattern `epochs` times, then measures it on fresh noise. */
export function trainPooler(device: Device, epochs: number, boostStrength: number): Quality {
  const random = new Random(device, 1);
  const draw = noisyPatterns(device, random);
  const pooler = new SpatialPooler(device, random, boostStrength);
  for (let epoch = 0; epoch < epochs; epoch++) pooler.learn(draw());
  const [codes, again] = [pooler.encode(draw(), false), pooler.encode(draw(), false)];
  return {
    stability: sharedWinners(codes, again),
    confusion: sharedWinners(codes.slice(1), codes),
    columnsUsed: new Set(codes.flat()).size / COLUMNS,
  };
}

if (process.argv[1] === import.meta.filename) {
  using device = openDevice();
  const runs = {
    untrained: trainPooler(device, 0, 0),
    trained: trainPooler(device, 100, 0),
    'trained with boosting': trainPooler(device, 100, 10),
  };
  console.log(`${WINNERS} winners of ${COLUMNS} columns, on ${device.name}`);
  for (const [name, { stability, confusion, columnsUsed }] of Object.entries(runs)) {
    const [same, different, used] = [stability, confusion, columnsUsed].map((fraction) =>
      Math.round(100 * fraction),
    );
    console.log(`${name.padEnd(22)} stability ${same}%, confusion ${different}%, columns used ${used}%`);
  }
}
