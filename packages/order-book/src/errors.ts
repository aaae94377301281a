import { printable } from './arguments.ts';

/** Where in the input a fault lies. */
export interface InputLocation {
  /** The file, or the name of a row source. */
  file?: string;
  /** A place in it, such as `line 12` or `byte 4096`. */
  place?: string;
}

/** Input that cannot be used. The message reads `file, place: cause. Remedy.` */
export class InputError extends Error {
  override readonly name = 'InputError';
  /** The file at fault, if it is one file. */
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

/** Text from a file, made short and safe to print in a message. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 60 ? `${text.slice(0, 60)}…` : text);
}

/** A count with its thousands marked. */
export function formatCount(count: number): string {
  return count.toLocaleString('en-US');
}

/** The first few of some names, for a message. */
export function listSome(names: readonly string[]): string {
  const shown = names.slice(0, 8).join(', ');
  return names.length > 8 ? `${shown} and ${formatCount(names.length - 8)} more` : shown;
}
