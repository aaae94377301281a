import { execFileSync } from 'node:child_process';
import { expectSame, isEmulated, seeded } from '@warpline/testing';
import { test } from 'vitest';
import { inputs, ranked } from './reference.ts';

const K = 5000;

// The emulator reads its limits when it loads, so each limit needs a process of its own.
const PROGRAM = `
  import { readFileSync } from 'node:fs';
  import { openDevice } from '@warpline/cuda-core';
  import { topk } from '@warpline/topk';
  const device = openDevice('cuda');
  const indices = device.tensor('i32', [${K}]);
  topk(device.from(Float32Array.from(JSON.parse(readFileSync(0, 'utf8')))), ${K}, { indices });
  console.log(JSON.stringify([...indices.readSync()]));`;

// A row of 18,000 takes a cluster of 5 small blocks or 2 large ones, or else the multi-kernel radix select.
test.runIf(isEmulated).each([4, 1])('topk works on a GPU whose clusters hold %i blocks', (blocks) => {
  const scores = inputs['five values'](seeded(blocks), 18_000);
  const output = execFileSync(process.execPath, ['--input-type=module', '--eval', PROGRAM], {
    cwd: new URL('..', import.meta.url),
    env: { ...process.env, WARPLINE_EMULATOR_CLUSTER_BLOCKS: String(blocks) },
    input: JSON.stringify([...scores]),
    encoding: 'utf8',
  });
  const winners = ranked(scores).slice(0, K);
  expectSame(
    JSON.parse(output),
    winners.sort((a, b) => a - b),
  );
});
