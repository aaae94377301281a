import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { CLI, expectFailure, readJson, start, succeed, warpline, warplineProcess } from './support/cli.ts';
import { scratch } from './support/scratch.ts';
import { tardisFile } from './support/tardis.ts';

const path = scratch();
const { WARPLINE_DATA } = process.env;

describe('inspect', () => {
  test('lists books, and what would be dropped, without passing control characters to the terminal', async () => {
    const { stdout } = await succeed(
      'inspect',
      tardisFile(path('two.csv'), ['ABC', 'X\x1b[2J'], { rows: 400 }),
      '--symbol',
      'ABC',
    );
    expect(stdout).toMatch(/ABC +400 +400 +1 +1 +2024-01-01 12:00:00/);
    expect(stdout).toMatch(/outside the chosen symbols or times +400/);
    expect(stdout).toContain('X\\x1b[2J');
  });

  test('succeeds on a readable file with no usable row', async () => {
    const header =
      'exchange,symbol,timestamp,local_timestamp,asks[0].price,asks[0].amount,bids[0].price,bids[0].amount';
    writeFileSync(path('one-sided.csv'), `${header}\nv,ABC,1704110400000000,1704110400000001,5,1,,\n`);
    const { files } = JSON.parse((await succeed('inspect', path('one-sided.csv'), '--json')).stdout);
    expect(files).toMatchObject([
      {
        rows: 1,
        oneSidedRows: 1,
        firstTime: '1704110400000001000',
        books: [{ symbol: 'ABC', rows: 1, tick: null }],
      },
    ]);
  });

  test("reads the user's own table as the settings and the flags describe it", async () => {
    writeFileSync(
      path('own.csv'),
      'seen,B1,B2,BQ1,BQ2,ask,ask_size,funding\n2024-07-03 09:30:00,9,8,1,1,10,1,0.5\n',
    );
    writeFileSync(
      path('own.toml'),
      '[table]\ntimeZone = "UTC"\ncolumns = { time = "seen", bidPrice = "B{level}" }\n',
    );
    const flags = ['--column', 'bidSize=BQ1,BQ2', '--time-zone', 'America/New_York', '--table-symbol', 'XYZ'];
    const { stdout } = await succeed('inspect', path('own.csv'), '--config', path('own.toml'), ...flags);
    expect(stdout).toMatch(
      /bidPrice "B1" to "B2", bidSize "BQ1" to "BQ2".*columns: funding.*XYZ .* 2024-07-03 13:30:00/s,
    );
  });

  test('finds the libraries that it loads late, when its output is a pipe', async () => {
    writeFileSync(path('empty.zip'), 'PK\x05\x06'.padEnd(22, '\0'));
    expectFailure(await warpline('inspect', path('empty.zip')), 2, /no order-book files/);
  });

  test('refuses a file of another kind', async () => {
    writeFileSync(path('notes.csv'), 'name,age\nA,3\n');
    expectFailure(await warpline('inspect', path('notes.csv')), 2, /notes.csv/);
  });

  test.skipIf(!WARPLINE_DATA)(
    "agrees with an independent reader on vendors' files (needs WARPLINE_DATA)",
    async () => {
      const expected = Object.entries(readJson(WARPLINE_DATA, 'expected.json')).filter(
        ([, facts]) => facts.first_ts,
      );
      expect(expected.length).toBeGreaterThan(5);
      for (const [name, { rows, rows_empty_side, first_ts, last_ts }] of expected) {
        const { files } = JSON.parse((await succeed('inspect', join(WARPLINE_DATA, name), '--json')).stdout);
        expect(files, name).toMatchObject([
          { rows, oneSidedRows: rows_empty_side, firstTime: first_ts, lastTime: last_ts },
        ]);
      }
    },
  );
});

describe('doctor', () => {
  test('passes a sound install', async () => {
    const { code, stdout } = await warplineProcess('doctor');
    expect(code, stdout).toBe(0);
    expect(stdout).toMatch(/@warpline\/kernel +\d+\.\d+\.\d+, built for the CPU/);
    expect(stdout).toMatch(/Self-test on cpu +passed/);
  });

  test('names a missing binary and its remedy', async () => {
    const root = join(dirname(CLI), '..');
    const copyWithoutBinaries = (from, to) => {
      for (const part of ['dist', 'package.json'])
        cpSync(join(from, part), join(to, part), { recursive: true });
    };
    copyWithoutBinaries(root, path('broken'));
    for (const name of Object.keys(readJson(root, 'package.json').dependencies)) {
      const homes = createRequire(CLI)
        .resolve.paths(name)
        .map((folder) => join(folder, name));
      mkdirSync(dirname(path('broken/node_modules', name)), { recursive: true });
      const install = name === '@warpline/topk' ? copyWithoutBinaries : symlinkSync;
      install(homes.find(existsSync), path('broken/node_modules', name));
    }
    const { code, stdout } = await start(process.execPath, [path('broken/dist/cli.js'), 'doctor']).done;
    expect(stdout).toMatch(/PROBLEM +@warpline\/topk +.*has no binary.*warpline-build/);
    expect(code).toBe(1);
  });
});

test('inspect tells a copy from more data', async () => {
  const files = ['one.csv', 'two.csv'].map((name) => tardisFile(path(name), ['ABC'], { rows: 300 }));
  const { stdout } = await succeed('inspect', ...files);
  expect(stdout).toMatch(/two.csv\nthe same rows as .*one.csv, which is read in its place/);
  expect(stdout.match(/300 snapshots/g)).toHaveLength(1);
});

test('inspect sums up many files, and still shows their problems', async () => {
  const [header, ...rows] = readFileSync(tardisFile(path('whole.csv'), ['ABC'], { rows: 600 }), 'utf8').split(
    '\n',
  );
  rows[250] = rows[250].split(',').with(6, '20000').join();
  const write = (name, from, to) =>
    writeFileSync(path('parts', name), [header, ...rows.slice(from, to)].join('\n'));
  mkdirSync(path('parts'));
  for (let part = 0; part < 12; part++) write(`${part}.csv`, 50 * part, 50 * part + 50);
  const { stdout } = await succeed('inspect', path('parts'));
  expect(stdout).toMatch(
    /5.csv loses 1 of 50 rows: book crossed.*Total of 12 files\n600 rows, which give 599 snapshots in 1 series/s,
  );
  expect(stdout.split('\n').length).toBeLessThan(20);

  write('again.csv', 10, 20);
  const overlapping = await warpline('inspect', path('parts'), '--json');
  expect(overlapping.code).toBe(2);
  expect(JSON.parse(overlapping.stdout)).toMatchObject({
    files: { length: 13 },
    overlaps: [{ book: 'ABC' }],
  });
});
