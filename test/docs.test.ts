import { execFile } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { temporaryFolder } from '@warpline/testing';
import { describe, expect, test } from 'vitest';
import { programsIn } from './support/programs.ts';

const libraries = readdirSync('packages').map((name) => `packages/${name}/README.md`);
const manual = readdirSync('docs')
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);

test.each(['README.md', ...libraries])('%s has a program', (page) => {
  expect(programsIn(page)).not.toEqual([]);
});

describe.each(['README.md', 'apps/trainer/README.md', 'examples/README.md', ...libraries, ...manual])(
  '%s',
  (page) => {
    test('links only to files that exist', () => {
      const targets = [...readFileSync(page, 'utf8').matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(
        (match) => match[1],
      );
      expect(targets.filter((target) => !existsSync(join(dirname(page), target)))).toEqual([]);
    });

    test.each(programsIn(page).map((program, index) => [index + 1, program]))(
      'runs program %i',
      async (_, program) => {
        const cwd = temporaryFolder();
        symlinkSync(resolve('node_modules'), join(cwd, 'node_modules'));
        writeFileSync(join(cwd, 'program.mjs'), program);
        const { stdout } = await promisify(execFile)(process.execPath, ['program.mjs'], { cwd });
        // A comment `// prints: …` is a promise to the reader.
        const flattened = stdout.replace(/\s+/g, ' ');
        for (const [, promised] of program.matchAll(/\/\/ prints: (.*)/g))
          expect(flattened).toContain(promised);
      },
    );
  },
);
