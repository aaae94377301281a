// The other package managers and Node versions. .ci/release-check installs them and sets the variables.
import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { temporaryFolder } from '@warpline/testing';
import { describe, expect, test } from 'vitest';
import {
  describeTarballInstalls,
  expectToTrain,
  fromTarball,
  install,
  libraries,
  packages,
  run,
  runPrograms,
  typeCheckPrograms,
} from './consumer.ts';

describeTarballInstalls('pnpm');

test.each(process.env.WARPLINE_NODES.split(':'))('every package works on %s', async (node) => {
  const project = await install('npm', packages, fromTarball);
  for (const { folder } of libraries) await runPrograms(project, `${folder}/README.md`, node);
  await expectToTrain(project, node);
});

describe('from a git URL', () => {
  const url = `git+file://${resolve('.')}`;
  // Each clone builds. This checkout's cache holds those very builds, if nothing is uncommitted.
  const env = { TURBO_CACHE_DIR: resolve('.turbo/cache') };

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

  // npm 12 needs a newer Node than the oldest that Warpline supports.
  test.each([
    ['the npm on the PATH', process.env.PATH],
    ['npm 12', `${process.env.WARPLINE_NPM_12_PATH}:${process.env.PATH}`],
  ])('%s installs the root, which is the warpline command', async (name, PATH) => {
    const project = temporaryFolder();
    if (name === 'npm 12') expect(await run(project, 'npm', ['--version'], { PATH })).toMatch(/^12\./);
    writeFileSync(join(project, 'package.json'), '{}');
    await run(project, 'npm', ['install', '--prefer-offline', '--allow-git=root', url], { ...env, PATH });
    await expectToTrain(project);
  });
});
