// Functions are read from their own text, so every tool that rewrites that text is a case of its own.
import { execFileSync, spawnSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { temporaryFolder } from '@warpline/testing';
import { buildSync } from 'esbuild';
import { expect, test } from 'vitest';

const PROGRAM = join(import.meta.dirname, 'support/host-program.ts');
const node = (...args) => execFileSync(process.execPath, args, { encoding: 'utf8', stdio: 'pipe' });

function bundle(options) {
  const folder = temporaryFolder();
  symlinkSync(resolve('node_modules'), join(folder, 'node_modules'));
  const outfile = join(folder, 'bundle.mjs');
  buildSync({
    entryPoints: [PROGRAM],
    outfile,
    bundle: true,
    format: 'esm',
    platform: 'node',
    packages: 'external',
    ...options,
  });
  return outfile;
}

test('under tsx, with errors at their place in the TypeScript', () => {
  expect(node('--import=tsx', PROGRAM)).toBe('same\n');
  expect(node('--import=tsx', PROGRAM, 'mistake')).toMatch(
    /\(host-program\.ts:\d+\):\n +const wrong = .*\{ x \}: Row.*\n +\^/,
  );
});

test.each([
  ['plain JavaScript', {}],
  ['a minified bundle', { minify: true }],
  ['a minified bundle that keeps names', { minify: true, keepNames: true }],
])('from %s', (_, options) => {
  expect(node(bundle(options))).toBe('same\n');
});

test('in a worker', () => {
  expect(node('-e', `new (require('worker_threads').Worker)(${JSON.stringify(bundle({}))})`)).toBe('same\n');
});

test('without the inspector, once the names are given', () => {
  const permission = process.allowedNodeEnvironmentFlags.has('--permission')
    ? '--permission'
    : '--experimental-permission';
  const flags = [permission, '--allow-fs-read=*', '--allow-addons', bundle({})];
  expect(spawnSync(process.execPath, flags, { encoding: 'utf8' }).stderr).toMatch(
    /inspector is not available.*\{ scope: \{ GAIN \} \}/,
  );
  expect(node(...flags, 'scope')).toBe('same\n');
});
