import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeFileAtomically } from '@warpline/cuda-core';
import { temporaryFolder } from '@warpline/testing';
import { expect, test } from 'vitest';

async function* chunks(failure?: Error) {
  yield 'new ';
  if (failure) throw failure;
  yield Buffer.from('bytes');
}

test('a file is replaced by all of its chunks, or stays as it was', async () => {
  const folder = temporaryFolder();
  const path = join(folder, 'file');
  await writeFileAtomically(path, 'old');
  await expect(writeFileAtomically(path, chunks(new Error('stopped')))).rejects.toThrow('stopped');
  expect([readdirSync(folder), readFileSync(path, 'utf8')]).toEqual([['file'], 'old']);
  await writeFileAtomically(path, chunks());
  expect(readFileSync(path, 'utf8')).toBe('new bytes');
});
