import { spawnSync } from 'node:child_process';
import { appendFileSync, mkdirSync, readdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { writeFileAtomically } from '@warpline/cuda-core';
import { describe, expect, test } from 'vitest';
import { tryLock } from '../src/store/lock.ts';
import { MetricsLog } from '../src/store/metrics-log.ts';
import { csvLine } from '../src/table/csv-line.ts';
import { scratch } from './support/scratch.ts';

const path = scratch();

test('a write that fails half way leaves the old file, and nothing else', async () => {
  mkdirSync(path('atomic'));
  writeFileSync(path('atomic/out.csv'), 'old');
  async function* failing() {
    yield 'new';
    throw new Error('cut off');
  }
  await expect(writeFileAtomically(path('atomic/out.csv'), failing())).rejects.toThrow('cut off');
  expect(readdirSync(path('atomic'))).toEqual(['out.csv']);
  expect(readFileSync(path('atomic/out.csv'), 'utf8')).toBe('old');
});

test('a resumed log drops the rows after its checkpoint, and a half-written line', async () => {
  const open = (name) => new MetricsLog(path(name), { fold: 0, seed: 1 });
  const steps = (...numbers) => numbers.map((step) => ({ step }));
  const write = async (log, ...numbers) => {
    await log.append(steps(...numbers));
    await log.flush();
  };
  await write(open('unbroken'), 1, 2, 3, 4);
  await write(open('broken'), 1, 2, 3);
  appendFileSync(path('broken'), '{"fold":0,"se');
  const resumed = open('broken');
  await write(resumed, 3);
  await write(resumed, 4);
  expect(readFileSync(path('broken'), 'utf8')).toBe(readFileSync(path('unbroken'), 'utf8'));
});

describe('a lock', () => {
  test('is refused while its owner lives', async () => {
    writeFileSync(path('held'), `${process.ppid} ${hostname()}\n`);
    expect(await tryLock(path('held'))).toBe(`process ${process.ppid} on ${hostname()}`);
  });

  test('is refused while an owner on another host keeps its heartbeat', async () => {
    writeFileSync(path('remote'), '7 another-pod\n');
    const heartbeat = setInterval(() => utimesSync(path('remote'), new Date(), new Date()), 20);
    expect(await tryLock(path('remote')).finally(() => clearInterval(heartbeat))).toBe(
      'process 7 on another-pod',
    );
  });

  test.each([
    ['that has exited', () => `${spawnSync('true').pid} ${hostname()}\n`, 0],
    ['on another host, long silent', () => '7 another-pod\n', 61],
    ['killed before it wrote its name', () => '', 3],
  ])('is taken over from an owner %s', async (_, owner, age) => {
    writeFileSync(path('stale'), owner());
    utimesSync(path('stale'), 0, Date.now() / 1000 - age);
    const lock = await tryLock(path('stale'));
    expect(readFileSync(path('stale'), 'utf8')).toBe(`${process.pid} ${hostname()}\n`);
    await lock.release();
  });
});

test('text stays text in CSV, and numbers stay numbers', () => {
  expect(csvLine(['=1+1', '-A', ' @b', 'a,"b"', 'a;=b', 'x\ny', -1.5, null])).toBe(
    `'=1+1,'-A,' @b,"a,""b""","a;=b",x\\x0ay,-1.5,`,
  );
});
