import { cpSync, readdirSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { temporaryFolder } from '@warpline/testing';
import { expect, test } from 'vitest';
import { run } from '../../test/packed/consumer.ts';

const FAULTY_STEP = `
  import { openDevice, Random } from '@warpline/cuda-core';
  import { wander } from './src/index.js';
  const device = openDevice();
  const position = device.tensor('f32', [2]);
  wander({ position, stepSize: NaN }, { position }, { random: new Random(device) });
  await device.synchronize().catch((error) => console.log(error.name, error.message));
  console.log('positions', ...position.readSync());
`;

test('a package outside the workspace builds on the installed core, and joins its graph', async () => {
  const [packed, project] = [temporaryFolder(), temporaryFolder()];
  for (const folder of ['packages/cuda-core', 'packages/kernel']) {
    await run(folder, 'pnpm', ['--config.ignore-scripts=true', 'pack', '--pack-destination', packed]);
  }
  const isSource = (path) => !['node_modules', 'build', 'binaries'].includes(basename(path));
  cpSync('examples/custom-kernel', project, { recursive: true, filter: isSource });

  // A tarball has only the ordinary build.
  const env = { WARPLINE_VARIANT: '' };
  const tarballs = readdirSync(packed).map((name) => join(packed, name));
  await run(project, 'npm', ['install', '--prefer-offline', ...tarballs], env);
  await run(project, 'npm', ['run', 'build'], env);
  const output = await run(project, 'npm', ['start'], env);
  expect(output).toContain('rowwise(wander), rowLengths, mean');
  const distances = [...output.matchAll(/mean distance (\S+)/g)].map((match) => Math.round(match[1] / 4) * 4);
  expect(distances).toEqual([20, 100, 200]);

  writeFileSync(join(project, 'fault.js'), FAULTY_STEP);
  expect(await run(project, process.execPath, ['fault.js'], env)).toMatch(
    /DeviceFault rowwise\(wander\).*\npositions 0 0/,
  );
});
