import { execFile } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { temporaryFolder } from '@warpline/testing';
import { describe, expect, test } from 'vitest';
import { programsIn } from '../support/programs.ts';

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

export const packages = [...readdirSync('packages').map((name) => `packages/${name}`), 'apps/trainer'].map(
  (folder) => {
    const manifest = readJson(join(folder, 'package.json'));
    const tarball = resolve(
      `tarballs/${manifest.name.replace('@warpline/', 'warpline-')}-${manifest.version}.tgz`,
    );
    return { folder, name: manifest.name, manifest, tarball };
  },
);
export const libraries = packages.slice(0, -1);
export const trainer = packages.at(-1);

/** Runs a program as a user would: without the settings that pnpm gives this checkout's scripts. */
export async function run(cwd, program, args, extraEnv = {}) {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(npm_(?!config_(registry|cache))|NODE_PATH$|PNPM_|VITEST)/.test(name),
  );
  const env = { ...Object.fromEntries(inherited), ...extraEnv };
  try {
    return (await promisify(execFile)(program, args, { cwd, env, maxBuffer: 2 ** 26 })).stdout;
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`);
  }
}

/** A package and the Warpline packages that it needs, and no others. */
function withItsDependencies(wanted) {
  const { dependencies, peerDependencies } = wanted.manifest;
  const needed = packages.filter(({ name }) => name in { ...dependencies, ...peerDependencies });
  return [...new Set([wanted, ...needed.flatMap(withItsDependencies)])];
}

export const fromTarball = ({ tarball }) => `file:${tarball}`;

/** A new project with the given packages, from where `sourceOf` says. */
export async function install(manager, wanted, sourceOf, { pnpm = {}, env = {} } = {}) {
  const project = temporaryFolder();
  const sources = Object.fromEntries(wanted.map((entry) => [entry.name, sourceOf(entry)]));
  const manifest = { type: 'module', dependencies: sources, pnpm: { overrides: sources, ...pnpm } };
  writeFileSync(join(project, 'package.json'), JSON.stringify(manifest));
  await run(project, manager, ['install', '--prefer-offline'], env);
  return project;
}

export async function runPrograms(project, page, node = process.execPath) {
  for (const program of programsIn(page)) {
    writeFileSync(join(project, 'program.js'), program);
    await run(project, node, ['program.js']);
  }
}

export async function typeCheckPrograms(project, pages) {
  // A file of features imports nothing, so it has no types of ours to be checked against.
  const programs = pages.flatMap(programsIn).filter((program) => program.includes('@warpline/'));
  const files = programs.map((program, index) => {
    writeFileSync(join(project, `program-${index}.ts`), program);
    return `program-${index}.ts`;
  });
  const nodeTypes = ['--typeRoots', resolve('node_modules/@types'), '--types', 'node'];
  const options = ['--noEmit', '--strict', '--module', 'nodenext', '--target', 'es2022', '--lib', 'es2023'];
  await run(project, resolve('node_modules/.bin/tsc'), [
    ...options,
    '--skipDefaultLibCheck',
    ...nodeTypes,
    ...files,
  ]);
}

export async function expectToTrain(project, node = process.execPath) {
  const out = join(temporaryFolder(), 'run');
  const PATH = `${resolve(node, '..')}:${process.env.PATH}`;
  await run(project, 'node_modules/.bin/warpline', ['train', '--steps', '50', '--out', out], { PATH });
  expect(readJson(join(out, 'summary.json')).runs[0].horizons.map(({ signal }) => signal)).toContain(true);
}

export function describeTarballInstalls(manager) {
  describe(`from tarballs, with ${manager}`, () => {
    test.each(libraries)('$name runs and type-checks its README alone', async (library) => {
      const project = await install(manager, withItsDependencies(library), fromTarball);
      await runPrograms(project, `${library.folder}/README.md`);
      await typeCheckPrograms(project, [`${library.folder}/README.md`]);
    });

    test('the trainer trains', async () => {
      await expectToTrain(await install(manager, packages, fromTarball));
    });
  });
}
