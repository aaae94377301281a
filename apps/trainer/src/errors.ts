/** The user's flags, settings or files cannot be used. The message gives cause and remedy; the exit code is 2. */
export class UsageError extends Error {
  override readonly name = 'UsageError';
}

/** A run began and could not finish. The message gives cause and remedy; the exit code is 1. */
export class RunError extends Error {
  override readonly name = 'RunError';
}

/** The `code` of a failed system call, such as `ENOENT`. */
export function errorCode(error: unknown): string | undefined {
  return error instanceof Error ? (error as NodeJS.ErrnoException).code : undefined;
}

/** What the user is told of a failure. */
export interface Failure {
  readonly message: string;
  readonly exitCode: 1 | 2;
}

const NO_ROOM = 'Make room, then run the command again (train with --resume).';

const SYSTEM_FAILURES: Readonly<Record<string, Failure>> = {
  ENOSPC: { message: `the disk is full. ${NO_ROOM}`, exitCode: 1 },
  EDQUOT: { message: `the disk quota is used up. ${NO_ROOM}`, exitCode: 1 },
  EFBIG: { message: `a file has reached the largest size allowed. ${NO_ROOM}`, exitCode: 1 },
  EACCES: { message: 'permission denied. Check its owner, or choose another path.', exitCode: 2 },
  EROFS: { message: 'the file system is read-only. Choose another path.', exitCode: 2 },
  ENOENT: { message: 'no such file or folder. Check the path.', exitCode: 2 },
  ENOTDIR: { message: 'a part of the path is a file, not a folder. Check the path.', exitCode: 2 },
  EISDIR: { message: 'it is a folder. Give a file.', exitCode: 2 },
};

/** Turns anything thrown into a line or two, and an exit code. */
export function explainFailure(error: unknown): Failure {
  if (!(error instanceof Error)) return { message: String(error), exitCode: 1 };
  // By name, so that reporting an error never needs to load the package that may have caused it.
  if (error.name === 'UsageError' || error.name === 'InputError')
    return { message: error.message, exitCode: 2 };
  const known = SYSTEM_FAILURES[errorCode(error) ?? ''];
  if (known === undefined) return { message: error.message, exitCode: 1 };
  const { path } = error as NodeJS.ErrnoException;
  return { ...known, message: path === undefined ? known.message : `${path}: ${known.message}` };
}
