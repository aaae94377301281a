import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import {
  describeTarballInstalls,
  fromTarball,
  install,
  libraries,
  run,
  typeCheckPrograms,
} from './consumer.ts';

describeTarballInstalls('npm');

test("the manual's programs type-check", async () => {
  const pages = readdirSync('docs').filter((name) => name.endsWith('.md'));
  const project = await install('npm', libraries, fromTarball);
  await typeCheckPrograms(project, ['README.md', ...pages.map((name) => `docs/${name}`)]);
});

test('another platform is told how to build', async () => {
  const project = await install('npm', libraries.slice(0, 1), fromTarball);
  const program = "Object.defineProperty(process, 'arch', { value: 'arm64' }); import('@warpline/cuda-core')";
  await expect(run(project, process.execPath, ['-e', program])).rejects.toThrow(
    /no binary for linux-arm64.*npx warpline-build/,
  );
});
