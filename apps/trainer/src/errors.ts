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

/** The system's words for it, which are all that an addon's write reports. */
const NO_ROOM = /no space left on device|disk quota exceeded|file too large/i;

const PATH_FAULTS: Readonly<Record<string, string>> = {
  EACCES: 'permission denied. Check its owner, or choose another path.',
  EPERM: 'permission denied. Check its owner, or choose another path.',
  ENAMETOOLONG: 'the name is too long. Choose a shorter one.',
  ELOOP: 'its symbolic links form a loop. Check the path.',
  EROFS: 'the file system is read-only. Choose another path.',
  ENOENT: 'no such file or folder. Check the path.',
  ENOTDIR: 'a part of the path is a file, not a folder. Check the path.',
  EISDIR: 'it is a folder. Give a file.',
};

/** Turns anything thrown into a line or two, and an exit code. */
export function explainFailure(error: unknown): Failure {
  if (!(error instanceof Error)) return { message: String(error), exitCode: 1 };
  // By name, so that reporting an error never needs to load the package that may have caused it.
  if (error.name === 'UsageError' || error.name === 'InputError')
    return { message: error.message, exitCode: 2 };
  const [noRoom] = NO_ROOM.exec(error.message) ?? [];
  if (noRoom !== undefined) {
    const remedy = 'Make room, then run the command again (train and sweep with --resume).';
    return { message: `A write failed: ${noRoom.toLowerCase()}. ${remedy}`, exitCode: 1 };
  }
  const system = (errorCode(error.cause) ? error.cause : error) as NodeJS.ErrnoException;
  const known = PATH_FAULTS[system.code ?? ''];
  if (known === undefined)
    return { message: error.message, exitCode: error.name === 'StateFileError' ? 2 : 1 };
  return { message: system.path === undefined ? known : `${system.path}: ${known}`, exitCode: 2 };
}
