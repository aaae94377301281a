import { readdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { temporaryFolder } from '@warpline/testing';
import { describe, expect, test } from 'vitest';
import {
  expectToTrain,
  install,
  libraries,
  packages,
  run,
  runPrograms,
  trainer,
  typeCheckPrograms,
  withItsDependencies,
} from './consumer.ts';

const fromTarball = ({ tarball }) => `file:${tarball}`;
// Other Node binaries to load the packages with, separated by colons.
const otherNodes = process.env.WARPLINE_OTHER_NODES?.split(':') ?? [];

describe.each(['npm', 'pnpm'])('from tarballs, with %s', (manager) => {
  test.each(libraries)('$name runs and type-checks its README alone', async (library) => {
    const project = await install(manager, withItsDependencies(library), fromTarball);
    await runPrograms(project, `${library.folder}/README.md`);
    await typeCheckPrograms(project, [`${library.folder}/README.md`]);
  });

  test('the trainer trains', async () => {
    await expectToTrain(await install(manager, packages, fromTarball));
  });
});

test("the manual's programs type-check", async () => {
  const pages = readdirSync('docs').filter((name) => name.endsWith('.md'));
  const project = await install('npm', libraries, fromTarball);
  await typeCheckPrograms(project, ['README.md', ...pages.map((name) => `docs/${name}`)]);
});

test.each(otherNodes)('every package works on %s', async (node) => {
  const project = await install('npm', packages, fromTarball);
  for (const { folder } of libraries) await runPrograms(project, `${folder}/README.md`, node);
  await expectToTrain(project, node);
});

test('another platform is told how to build', async () => {
  const project = await install('npm', libraries.slice(0, 1), fromTarball);
  const program = "Object.defineProperty(process, 'arch', { value: 'arm64' }); import('@warpline/cuda-core')";
  await expect(run(project, process.execPath, ['-e', program])).rejects.toThrow(
    /no binary for linux-arm64.*npx warpline-build/,
  );
});

describe('from a git URL', () => {
  const url = `git+file://${resolve('.')}`;
  // Each clone builds. This checkout's cache holds those very builds, if nothing is uncommitted.
  const env = { TURBO_CACHE_DIR: resolve('.turbo/cache'), WARPLINE_ARCHITECTURES: 'all' };

  test('pnpm installs each package', async () => {
    const commit = (await run('.', 'git', ['rev-parse', 'HEAD'])).trim();
    const sourceOf = ({ folder }) => `${url}#${commit}&path:${folder}`;
    const onlyBuiltDependencies = packages.map((entry) => `${entry.name}@${sourceOf(entry)}`);
    const project = await install('pnpm', packages, sourceOf, { pnpm: { onlyBuiltDependencies }, env });
    for (const { folder } of libraries) await runPrograms(project, `${folder}/README.md`);
    await typeCheckPrograms(
      project,
      libraries.map(({ folder }) => `${folder}/README.md`),
    );
    await expectToTrain(project);
  });

  test(`npm installs the root, which is ${trainer.name}'s command`, async () => {
    const project = temporaryFolder();
    writeFileSync(join(project, 'package.json'), '{}');
    await run(project, 'npm', ['install', '--prefer-offline', url], env);
    await expectToTrain(project);
  });
});
