// Workloads on episodes: stacks of frames, and sequences.
import { type Device, Random } from '@warpline/cuda-core';
import { ReplayBuffer } from '@warpline/replay-buffer';
import { expectSame, type Prepared } from '@warpline/testing/bench';

const EPISODE = 200;
const CHECKED_DRAWS = 8;

/** The sizes of a workload on frames of `width` bytes. */
export interface FrameSizes {
  readonly capacity: number;
  readonly width: number;
  readonly stack: number;
}

type FrameFields = {
  obs: { dtype: 'u8'; shape: number[]; stack: number; scale?: number };
  next: { nextOf: 'obs' };
  reward: { dtype: 'f32' };
  done: { dtype: 'u8' };
};

function frameBuffer(
  device: Device,
  { capacity, width, stack }: FrameSizes,
  envs: number,
  scale?: number,
): ReplayBuffer<FrameFields> {
  const obs = { dtype: 'u8' as const, shape: [width], stack, scale };
  const fields: FrameFields = {
    obs,
    next: { nextOf: 'obs' },
    reward: { dtype: 'f32' },
    done: { dtype: 'u8' },
  };
  return new ReplayBuffer(device, { capacity, envs, seed: 1, fields });
}

const endsOf = (rows: number): Uint8Array =>
  new Uint8Array(rows).map((_, row) => Number(row % EPISODE === EPISODE - 1));

/** Draws stacks and their next stacks, as bytes or as floats from 0 to 1. */
export function prepareFrameSample(
  device: Device,
  sizes: FrameSizes & { batchSize: number; scaled: boolean },
): Prepared {
  const { capacity, width, stack, batchSize, scaled } = sizes;
  const scale = scaled ? Math.fround(1 / 255) : undefined;
  const buffer = frameBuffer(device, sizes, 1, scale);
  const film = device.tensor('u8', [capacity + 1, width]);
  new Random(device, 1).integers(film, { high: 256 });
  buffer.add({
    obs: film.rows(0, capacity),
    next: film.rows(1),
    reward: new Float32Array(capacity),
    done: endsOf(capacity),
  });
  const batch = buffer.createBatch(batchSize);
  const run = (): void => buffer.sample(batch);
  function check(): void {
    run();
    for (const [draw, slot] of batch.indices.readSync().subarray(0, CHECKED_DRAWS).entries()) {
      for (const [later, stacks] of [batch.fields.obs, batch.fields.next].entries()) {
        const frames = Array.from({ length: stack }, (_, place) =>
          Math.max(slot + later + place - stack + 1, slot - (slot % EPISODE)),
        );
        const values = frames.flatMap((frame) => [...film.rows(frame, frame + 1).readSync()]);
        expectSame(
          stacks.rows(draw, draw + 1).readSync(),
          values.map((value) => Math.fround(value * (scale ?? 1))),
        );
      }
    }
  }
  return { run, check };
}

/** Adds one step of frames, whose episodes go on. */
export function prepareFrameAdd(device: Device, sizes: FrameSizes & { envs: number }): Prepared {
  const { width, stack, envs } = sizes;
  const buffer = frameBuffer(device, sizes, envs);
  const obs = device.tensor('u8', [envs, width]);
  new Random(device, 1).integers(obs, { high: 256 });
  const rows = { obs, next: obs, reward: device.tensor('f32', [envs]), done: device.tensor('u8', [envs]) };
  const run = (): void => buffer.add(rows);
  function check(): void {
    run();
    const batch = buffer.createBatch(1);
    buffer.gather(batch, [envs - 1]);
    expectSame(
      batch.fields.next.readSync(),
      Array(stack)
        .fill([...obs.rows(envs - 1).readSync()])
        .flat(),
    );
  }
  return { run, check };
}

/** Draws sequences that cover the starts of episodes evenly. */
export function prepareSequences(
  device: Device,
  sizes: { capacity: number; width: number; length: number; batchSize: number },
): Prepared {
  const { capacity, width, length, batchSize } = sizes;
  const buffer = new ReplayBuffer(device, {
    capacity,
    seed: 1,
    fields: { obs: { dtype: 'f32', shape: [width] }, reward: { dtype: 'f32' }, terminated: { dtype: 'u8' } },
    sequence: { length, coverStarts: true },
  });
  const obs = device.tensor('f32', [capacity, width]);
  new Random(device, 1).uniform(obs);
  buffer.add({ obs, reward: new Float32Array(capacity), terminated: endsOf(capacity) });
  const batch = buffer.createBatch(batchSize);
  const run = (): void => buffer.sample(batch);
  function check(): void {
    run();
    const lengths = batch.lengths.readSync();
    for (const [draw, slot] of batch.indices.readSync().subarray(0, CHECKED_DRAWS).entries()) {
      const steps = slot % EPISODE === 0 ? lengths[draw] : Math.min(length, EPISODE - (slot % EPISODE));
      const expected = new Float32Array(length * width);
      expected.set(obs.rows(slot, slot + steps).readSync());
      expectSame(batch.fields.obs.rows(draw, draw + 1).readSync(), expected);
    }
  }
  return { run, check };
}
