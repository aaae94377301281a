import { readFile, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode } from '../errors.ts';
import { unlessMissing } from './files.ts';

const HEARTBEAT_MS = 1000;
/** An owner on another host is taken for dead after this long without a heartbeat. */
const SILENCE_MS = 60_000;
/** An owner writes its name straight after making the file, unless it is killed between. */
const UNNAMED_MS = 2000;
const POLL_MS = 50;

/** A lock that is ours until released. If the process dies, the next one takes it over. */
export interface Lock {
  release(): Promise<void>;
}

function isRunning(pid: number): boolean {
  try {
    // A restarted container hands out the same ids again, so our own is no proof of life.
    return pid !== process.pid && process.kill(pid, 0);
  } catch (error) {
    return errorCode(error) === 'EPERM';
  }
}

/** The lock's owner in words if it is alive; undefined once the lock is gone. A dead owner's lock is removed. */
async function livingOwner(path: string, signal?: AbortSignal): Promise<string | undefined> {
  let firstBeat: number | undefined;
  for (;;) {
    const text = await unlessMissing(readFile(path, 'utf8'), undefined);
    const beat = (await unlessMissing(stat(path), undefined))?.mtimeMs;
    if (text === undefined || beat === undefined) return undefined;
    const [, pid, host] = /^(\d+) (.*)\n$/.exec(text) ?? [];
    firstBeat ??= beat;
    const local = host === hostname();
    if (host !== undefined && (local ? isRunning(Number(pid)) : beat !== firstBeat))
      return `process ${pid} on ${host}`;
    if (local || Date.now() - beat > (host === undefined ? UNNAMED_MS : SILENCE_MS)) {
      // The owner may have released the lock and left, and another taken it, since it was read.
      if ((await unlessMissing(readFile(path, 'utf8'), undefined)) === text) await rm(path, { force: true });
      return undefined;
    }
    await sleep(POLL_MS, undefined, { signal });
  }
}

/** Takes the lock at `path`, or names the living process that holds it. */
export async function tryLock(path: string, signal?: AbortSignal): Promise<Lock | string> {
  for (;;) {
    try {
      await writeFile(path, `${process.pid} ${hostname()}\n`, { flag: 'wx' });
      break;
    } catch (error) {
      if (errorCode(error) !== 'EEXIST') throw error;
    }
    const owner = await livingOwner(path, signal);
    if (owner !== undefined) return owner;
  }
  // A missed heartbeat does no harm: the next is a second later.
  const beat = (): Promise<void> => utimes(path, new Date(), new Date()).catch(() => undefined);
  const heartbeat = setInterval(beat, HEARTBEAT_MS).unref();
  return {
    release() {
      clearInterval(heartbeat);
      return rm(path, { force: true });
    },
  };
}

/** Waits for the lock at `path`, and holds it while `work` runs. */
export async function withLock<T>(path: string, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  let lock = await tryLock(path, signal);
  while (typeof lock === 'string') {
    await sleep(POLL_MS, undefined, { signal });
    lock = await tryLock(path, signal);
  }
  try {
    return await work();
  } finally {
    await lock.release();
  }
}
