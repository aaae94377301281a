// Wall-clock benchmarks, which include the cost of JavaScript, the native binding and the driver.
import { copy, type Device } from '@warpline/cuda-core';
import { expectSame, median } from '@warpline/testing/bench';
import { defaultAgent } from '../apps/trainer/bench/step.ts';
import { forecasterStep } from '../apps/trainer/src/train/step.ts';
import { setUp } from '../packages/replay-buffer/bench/transitions.ts';

/**
 * A loop that runs from JavaScript. `measure` checks its result, then returns the microseconds per iteration.
 */
export interface HostLoop {
  readonly id: string;
  readonly title: string;
  measure(device: Device): Promise<number>;
}

const REPEATS = 9;

async function wallClock(device: Device, count: number, work: () => unknown): Promise<number> {
  const times = [];
  for (let repeat = 0; repeat < REPEATS; repeat++) {
    const start = performance.now();
    for (let done = 0; done < count; done++) {
      const result = work();
      if (result instanceof Promise) await result;
    }
    device.synchronizeSync();
    times.push(((performance.now() - start) * 1000) / count);
  }
  return median(times);
}

interface SmallCopy {
  call(): void;
  launch(): void;
  read(): Promise<unknown>;
  readSync(): unknown;
}

function smallCopy(id: string, title: string, work: (copying: SmallCopy) => unknown): HostLoop {
  async function measure(device: Device): Promise<number> {
    const [source, target] = [device.from(new Float32Array([7])), device.tensor('f32', [1])];
    const call = (): void => copy(source, target);
    const graph = device.capture(call);
    const copying = {
      call,
      launch: () => graph.launch(),
      read: () => target.read(),
      readSync: () => target.readSync(),
    };
    await work(copying);
    expectSame(target.readSync(), [7]);
    return wallClock(device, 2000, () => work(copying));
  }
  return { id: `javascript/${id}`, title, measure };
}

async function addOneAndReadBatch(device: Device): Promise<number> {
  const { buffer, batch } = setUp(device, { capacity: 2 ** 16, rows: 0 });
  const observation = new Float32Array(128).fill(3);
  const errors = new Float32Array(batch.size).fill(1);
  async function iterate(): Promise<Float32Array> {
    buffer.add({ obs: observation, next: observation, action: 1, reward: 0.5, done: 0 });
    buffer.sample(batch);
    const rows = await batch.read();
    buffer.updatePriorities(rows, errors);
    return rows.fields.obs;
  }
  expectSame(await iterate(), new Float32Array(batch.size * 128).fill(3));
  return wallClock(device, 300, iterate);
}

async function launchTrainingSteps(device: Device): Promise<number> {
  const agent = await defaultAgent(device);
  const graph = device.capture(() => forecasterStep(agent));
  const steps = device.kind === 'cuda' ? 500 : 10;
  const microseconds = (await wallClock(device, 1, () => graph.launch(steps))) / steps;
  expectSame([graph.launches], [REPEATS * steps]);
  return microseconds;
}

function largeTransfer(direction: 'write' | 'readSync', title: string): HostLoop {
  function measure(device: Device): Promise<number> {
    const array = new Uint32Array(2 ** 26).fill(7, -3);
    const tensor = device.from(array);
    expectSame(tensor.readSync(array.fill(1)).subarray(-4), [0, 7, 7, 7]);
    return wallClock(device, 1, () => tensor[direction](array));
  }
  return { id: `javascript/${direction}-256MiB`, title, measure };
}

export const hostLoops: HostLoop[] = [
  smallCopy('call', 'a direct call', ({ call }) => call()),
  smallCopy('launch', 'a graph launch', ({ launch }) => launch()),
  smallCopy('call-read-sync', 'a call and `readSync()`', ({ call, readSync }) => {
    call();
    return readSync();
  }),
  smallCopy('call-read', 'a call and `await read()`', ({ call, read }) => {
    call();
    return read();
  }),
  largeTransfer('write', '`write()` of 256 MiB from a typed array'),
  largeTransfer('readSync', '`readSync()` of 256 MiB into a typed array'),
  {
    id: 'javascript/replay-loop',
    title: 'add one transition, sample 256, read the batch (262 kB), return its priorities',
    measure: addOneAndReadBatch,
  },
  {
    id: 'javascript/training-step',
    title: 'the default training step, one graph launch per step',
    measure: launchTrainingSteps,
  },
];
