import type { RowReader } from './row-reader.ts';

/** A column in which each cell is one of a few words, in any letter case. */
export class ChoiceColumn<T> {
  private readonly meanings: Map<string, T>;
  private lastText: string | undefined;
  private lastMeaning!: T;

  constructor(
    private readonly reader: RowReader,
    private readonly column: number,
    /** By word, in lower case. */
    meanings: Readonly<Record<string, T>>,
    /** Completes "is not …". */
    private readonly expected: string,
  ) {
    this.meanings = new Map(Object.entries(meanings));
  }

  /** The meaning of the current row's cell. */
  read(): T {
    const text = this.reader.text(this.column);
    if (text === this.lastText) return this.lastMeaning;
    const meaning = this.meanings.get(text) ?? this.meanings.get(text.toLowerCase());
    if (meaning === undefined)
      throw this.reader.inputError(this.column, `is not ${this.expected}. Fix or remove the line.`);
    this.lastText = text;
    this.lastMeaning = meaning;
    return meaning;
  }
}

const BOOLEANS = { true: true, false: false, t: true, f: false, 1: true, 0: false };

/** A column of true and false. */
export function booleanColumn(reader: RowReader, column: number): ChoiceColumn<boolean> {
  return new ChoiceColumn(reader, column, BOOLEANS, 'true or false');
}
