import type { Progress } from '../report/terminal/progress.ts';

/** What every command is given. */
export interface Session {
  readonly progress: Progress;
  /** Aborted by Ctrl-C. */
  readonly signal: AbortSignal;
}
