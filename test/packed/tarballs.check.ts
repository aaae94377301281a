import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { temporaryFolder } from '@warpline/testing';
import { describe, expect, test } from 'vitest';
import { packages, run, trainer } from './consumer.ts';
import { imagesPerFile } from './fatbin.ts';

// The newest symbol versions that Ubuntu 22.04 has.
const NEWEST = { GLIBC: '2.35', GLIBCXX: '3.4.30', CXXABI: '1.3.13' };
const SYSTEM_LIBRARY = /^(lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so|ld-linux)/;
// What `pnpm pack:all` was asked to build.
const { WARPLINE_ARCHITECTURES: asked = 'all' } = process.env;
const architectures = asked === 'all' ? [75, 80, 86, 89, 90, 100, 120] : asked.split(',').map(Number);
const machineCode = architectures.map((architecture) => `sm_${architecture}`);

describe.each(packages)('$name', ({ name, tarball }) => {
  const hasAddon = name !== trainer.name;

  async function unpack() {
    const folder = temporaryFolder();
    await run(folder, 'tar', ['-xzf', tarball, '--strip-components=1']);
    const binaries = join(folder, 'binaries/linux-x64');
    return { folder, binary: hasAddon ? join(binaries, readdirSync(binaries)[0]) : '' };
  }

  test('has its licence, README and changelog, and runs nothing when installed', async () => {
    const { folder } = await unpack();
    expect(readdirSync(folder)).toEqual(expect.arrayContaining(['LICENSE', 'README.md', 'CHANGELOG.md']));
    expect(readdirSync(folder)).not.toContain('binding.gyp');
    const manifest = readFileSync(join(folder, 'package.json'), 'utf8');
    expect(Object.keys(JSON.parse(manifest).scripts).filter((script) => /install/.test(script))).toEqual([]);
    expect(manifest).not.toContain('workspace:');
  });

  test.skipIf(!hasAddon)('needs only what Ubuntu 22.04 has', async () => {
    const { folder, binary } = await unpack();
    const linkage = await run(folder, 'readelf', ['--wide', '--dynamic', '--version-info', binary]);
    const needed = [...linkage.matchAll(/Shared library: \[(.*)\]/g)].map((match) => match[1]);
    expect(needed).toContain('libc.so.6');
    expect(needed.filter((library) => !SYSTEM_LIBRARY.test(library))).toEqual([]);
    const tooNew = [...linkage.matchAll(/Name: (GLIBC|GLIBCXX|CXXABI)_(\S+)/g)].filter(
      ([, library, version]) => version.localeCompare(NEWEST[library], 'en', { numeric: true }) > 0,
    );
    expect(tooNew.map(([symbol]) => symbol)).toEqual([]);
  });

  test.skipIf(!hasAddon || name === '@warpline/order-book')(
    `has kernels for ${machineCode.join(', ')}, and PTX`,
    async () => {
      const { folder, binary } = await unpack();
      await run(folder, 'objcopy', ['-O', 'binary', '--only-section=.nv_fatbin', binary, 'fatbin']);
      const files = imagesPerFile(readFileSync(join(folder, 'fatbin')));
      expect(files).not.toEqual([]);
      const ptx = `compute_${[75, 80, 90].findLast((source) => source <= Math.max(...architectures))}`;
      for (const images of files) {
        const general = images.filter((image) => image !== 'sm_90a');
        expect(general.toSorted()).toEqual([...machineCode, ptx].toSorted());
      }
      const usesWgmma = name === '@warpline/nn' && architectures.includes(90);
      expect(files.flat().includes('sm_90a')).toBe(usesWgmma);
    },
  );

  test('passes publint', async () => {
    const report = await run('.', resolve('node_modules/.bin/publint'), ['run', tarball, '--strict']);
    expect(report).not.toMatch(/Errors|Warnings/);
  });
});

test.each(packages)('the types of $name resolve', async ({ tarball }) => {
  const report = await run('.', resolve('node_modules/.bin/attw'), [
    tarball,
    '--profile',
    'esm-only',
    '--no-color',
  ]);
  expect(report).toMatch(/node16 \(from ESM\).*ESM/);
});
