// Packs Node, the built packages, their tests and benchmarks into .gpu-bundle/, for a GPU host that has no Node
// and no network. Build first. On the host: `bash run.sh` for the tests, or `bash run.sh COMMAND…`.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
} from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';

const BUNDLE = '.gpu-bundle';
const CACHE = 'node_modules/.cache/gpu-bundle';
const STORE = 'node_modules/.pnpm';
// Large, and of no use on a GPU host.
const LEFT_OUT =
  /^(@(biomejs|changesets|tensorflow|types|arethetypeswrong)\/|(dependency-cruiser|playwright.*|publint|tsup|turbo|typescript)$)/;

function linksIn(modules: string): string[] {
  if (!existsSync(modules)) return [];
  const scoped = (name: string): string[] =>
    readdirSync(join(modules, name)).map((inner) => `${name}/${inner}`);
  return readdirSync(modules)
    .flatMap((name) => (name.startsWith('@') ? scoped(name) : [name]))
    .filter((name) => !name.startsWith('.') && !LEFT_OUT.test(name))
    .map((name) => join(modules, name));
}

// pnpm keeps a package beside links to its dependencies, so following links finds all that is needed.
function storeFoldersBehind(links: string[], found = new Set<string>()): Set<string> {
  for (const link of links) {
    const target = relative('.', realpathSync(link));
    const folder = join(STORE, target.split('/')[2] ?? '', 'node_modules');
    if (!target.startsWith(STORE) || found.has(folder)) continue;
    storeFoldersBehind(linksIn(folder), found.add(folder));
  }
  return found;
}

function pack(archive: string, paths: string[], level: number, from = '.'): void {
  const compress = `xz -T0 --x86 --lzma2=preset=${level}`;
  const options = ['-cf', archive, '-I', compress, '--exclude=*.map', '-C', from, '--null', '-T', '-'];
  execFileSync('tar', options, { input: paths.join('\0') });
}

function packOnce(name: string, version: string, paths: string[], from?: string): void {
  const cached = join(CACHE, createHash('sha256').update(`${version} ${paths}`).digest('hex'));
  if (!existsSync(cached)) {
    pack(`${cached}.partial`, paths, 3, from);
    renameSync(`${cached}.partial`, cached);
  }
  copyFileSync(cached, join(BUNDLE, name));
}

const listing = execFileSync('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], {
  encoding: 'utf8',
});
const sources = listing.split('\0').filter(existsSync);
const packages = sources.filter((path) => basename(path) === 'package.json').map(dirname);
const built = packages
  .flatMap((folder) => [join(folder, 'dist'), join(folder, 'binaries/linux-x64')])
  .filter(existsSync);
const links = packages.flatMap((folder) => linksIn(join(folder, 'node_modules')));

rmSync(BUNDLE, { recursive: true, force: true });
for (const folder of [BUNDLE, CACHE]) mkdirSync(folder, { recursive: true });
packOnce('node.tar.xz', process.version, [basename(process.execPath)], dirname(process.execPath));
packOnce('dependencies.tar.xz', '', [...storeFoldersBehind(links)].sort());
pack(join(BUNDLE, 'project.tar.xz'), [...sources, ...built, ...links], 1);
copyFileSync('tools/scripts/run-bundle.sh', join(BUNDLE, 'run.sh'));

const bytes = readdirSync(BUNDLE).reduce((total, name) => total + statSync(join(BUNDLE, name)).size, 0);
console.log(`${BUNDLE}/ holds ${(bytes / 2 ** 20).toFixed(1)} MiB. Copy it to the host and run: bash run.sh`);
