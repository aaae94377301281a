import { inspect } from 'node:util';

/** A function was given a value of the wrong type or range. This is a bug in the caller, unlike an `InputError`. */
export class ArgumentError extends Error {
  override readonly name = 'ArgumentError';
}

/** Characters that can move a terminal's cursor, change its state, or reorder the text around them. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Makes text safe for a terminal by escaping its control characters, newlines included, as `\x1b` or `\u202e`. */
export function printable(text: string): string {
  check(typeof text === 'string', 'text', 'a string', text);
  return text.replace(UNPRINTABLE, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code.padStart(4, '0')}` : `\\x${code.padStart(2, '0')}`;
  });
}

/** Formats any value as one short line, for a message. */
export function describeValue(value: unknown): string {
  return inspect(value, {
    depth: 0,
    maxArrayLength: 4,
    maxStringLength: 60,
    breakLength: Number.POSITIVE_INFINITY,
  });
}

/** Throws unless an argument is valid, saying what it must be and what it was. */
export function check(valid: boolean, name: string, expected: string, value: unknown): void {
  if (!valid) throw new ArgumentError(printable(`${name} must be ${expected}, not ${describeValue(value)}`));
}

/** Throws unless options are an object. */
export function checkOptions(options: unknown): void {
  check(typeof options === 'object' && options !== null, 'options', 'an object', options);
}

/**
 * Whether a value is an array whose items all pass a test. Unlike `every`, this also tests a sparse array's holes.
 */
export function isListOf<T>(list: readonly T[], isItem: (item: T) => boolean): boolean {
  if (!Array.isArray(list)) return false;
  for (const item of list) if (!isItem(item)) return false;
  return true;
}

/** Whether `for await` can loop over a value. */
export function isIterable(value: unknown): boolean {
  return (
    typeof value === 'object' && value !== null && (Symbol.iterator in value || Symbol.asyncIterator in value)
  );
}
