import type { RowReader } from './row-reader.ts';

/** A column in which each cell is one of a few words, in any letter case. */
export class ChoiceColumn<T> {
  private readonly meanings: Map<string, T>;
  /** The spellings met so far, and their meanings. There are so few that a search beats a hash. */
  private readonly texts: string[] = [];
  private readonly known: T[] = [];

  constructor(
    private readonly reader: RowReader,
    private readonly column: number,
    /** By word, in lower case. */
    meanings: Readonly<Record<string, T>>,
    /** Completes "is not …". */
    private readonly expected: string,
    private readonly remedy = 'Fix or remove the line.',
  ) {
    this.meanings = new Map(Object.entries(meanings));
  }

  /** The meaning of the current row's cell. */
  read(): T {
    const text = this.reader.text(this.column);
    for (let index = 0; index < this.texts.length; index++)
      if (this.texts[index] === text) return this.known[index];
    const meaning = this.meanings.get(text.toLowerCase());
    if (meaning === undefined)
      throw this.reader.inputError(this.column, `is not ${this.expected}. ${this.remedy}`);
    this.texts.push(text);
    this.known.push(meaning);
    return meaning;
  }
}

const BOOLEANS = { true: true, false: false, t: true, f: false, 1: true, 0: false };

/** A column of true and false. */
export function booleanColumn(reader: RowReader, column: number): ChoiceColumn<boolean> {
  return new ChoiceColumn(reader, column, BOOLEANS, 'true or false');
}
