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
