import { execFileSync } from 'node:child_process';
import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { zipSync } from 'fflate';
import { expect, test } from 'vitest';
import { folderOf } from './support/read.ts';
import { csv, dbn, records, zstdFrame } from './support/records.ts';

const program = `
import { survey } from './dist/index.js';
for (const file of process.argv.slice(2)) {
  console.log(await survey([file]).then(({ rows }) => rows, ({ message }) => message));
}`;

test('with no decoder for the platform, only zstd is refused, and the message says how to build one', () => {
  const rows = records(9);
  const data = {
    'a.dbn': dbn(rows),
    'a.gz': gzipSync(csv(rows)),
    'a.zip': zipSync({ 'a.dbn': dbn(rows) }),
    'a.zst': zstdFrame(dbn(rows)),
  };
  const folder = folderOf({ ...data, 'main.js': program, 'package.json': '{"type":"module"}' });
  cpSync(join(import.meta.dirname, '../dist'), join(folder, 'dist'), { recursive: true });
  symlinkSync(join(import.meta.dirname, '../node_modules'), join(folder, 'node_modules'));

  const output = execFileSync(process.execPath, ['main.js', ...Object.keys(data)], {
    cwd: folder,
    encoding: 'utf8',
  });
  expect(output).toMatch(/^9\n9\n9\na\.zst: .*no zstd decoder.*"zstd -d".*CMake.*order-book build/);
  expect(output).toContain(join(folder, 'binaries'));
});
