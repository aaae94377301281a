import { printable } from './arguments.ts';

/** Where in the input an error is. */
export interface InputLocation {
  /** The file, or the name of a row source. */
  file?: string;
  /** A place in it, such as `line 12` or `byte 4096`. */
  place?: string;
}

/** Input that cannot be used. The message reads `file, place: cause. Remedy.` */
export class InputError extends Error {
  override readonly name = 'InputError';
  /** The file with the error, if it is one file. */
  readonly file: string | undefined;
  /** The place in that file, if it is one place. */
  readonly place: string | undefined;
  /** The cause and the remedy, without the location. */
  readonly reason: string;

  constructor(reason: string, { file, place }: InputLocation = {}) {
    const location = [file, place].filter((part) => part !== undefined).join(', ');
    super(printable(location === '' ? reason : `${location}: ${reason}`));
    this.file = file;
    this.place = place;
    this.reason = printable(reason);
  }
}

/** Shortens and quotes text from a file, for a message. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 60 ? `${text.slice(0, 60)}…` : text);
}

/** Formats a count with thousands separators. */
export function formatCount(count: number): string {
  return count.toLocaleString('en-US');
}

/** Lists the first few names, for a message. */
export function formatList(names: readonly string[]): string {
  const shown = names.slice(0, 8).join(', ');
  return names.length > 8 ? `${shown} and ${formatCount(names.length - 8)} more` : shown;
}

/** The error for bytes that no writer would produce. */
export function corruptError(cause: string, location: InputLocation): InputError {
  return new InputError(`${cause}. Download or copy the file again.`, location);
}

/** The error for input past one of the stated limits. `excess` says what was too much. */
export function limitError(excess: string, advice: string, location?: InputLocation): InputError {
  return new InputError(`${excess}, which is the limit. ${advice}`, location);
}

/** The error for a second reading that differs from the first. */
export function dataChangedError(what: string): InputError {
  return new InputError(
    `The rows of ${what} changed between two readings. Wait until the files are no longer being written, and start again.`,
  );
}
