import { fstatSync, statSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { isCommandOutput } from '../report/outputs.ts';
import { holdsRun } from '../store/folder.ts';

/** Whether the shell has pointed this process's output at a file. */
function isRedirectTarget(path: string): boolean {
  // The outputs come first: while Node's latest synchronous stat is of a pipe, `import` does not follow symbolic links.
  const outputs = [process.stdout, process.stderr].map(({ fd }) => fstatSync(fd));
  const { ino, dev } = statSync(path);
  return outputs.some((output) => output.ino === ino && output.dev === dev);
}

/** Says why something in a folder of data is Warpline's own work and not data, or nothing if it is not. */
export async function skipOwnFiles({
  path,
  isFolder,
}: {
  path: string;
  isFolder: boolean;
}): Promise<string | undefined> {
  if (isFolder) return (await holdsRun(path)) ? 'a Warpline run' : undefined;
  const isOutput = statSync(path).isFile() && (isRedirectTarget(path) || (await isCommandOutput(path)));
  return isOutput ? "Warpline's own output" : undefined;
}

/** Drops Warpline's own files from the paths that a shell pattern such as `*` gave, unless nothing else is there. */
export async function withoutOwnFiles(paths: readonly string[]): Promise<readonly string[]> {
  const kept: string[] = [];
  for (const path of paths) {
    const found = await stat(path).catch(() => undefined);
    if (!found || !(await skipOwnFiles({ path, isFolder: found.isDirectory() }))) kept.push(path);
  }
  return kept.length > 0 ? kept : paths;
}
