import { isBoolean, isNumber, MISSING } from '../text/numbers.ts';
import { type ColumnSet, positionsOf, readFirstRows, type Table } from './table.ts';

/** What pandas and polars call the index that they save with a table. */
const INDEX = /^(|index|unnamed:_\d+|__index_level_\d+__)$/;

/** A table's numeric columns that its format does not use. */
export class ExtraColumns {
  private constructor(private readonly byName: Map<string, number>) {}

  /** In a text file, the first rows show which columns are numeric. */
  static async of(table: Table, used: ColumnSet): Promise<ExtraColumns> {
    const { names, columns, isNumeric } = table;
    const taken = new Set(positionsOf(used));
    const uses = new Map<string, number>();
    for (const name of names) uses.set(name, (uses.get(name) ?? 0) + 1);
    const unused = [...names.keys()].filter(
      (column) => !taken.has(column) && !INDEX.test(columns[column]) && uses.get(names[column]) === 1,
    );
    const reader = isNumeric || unused.length === 0 ? undefined : await readFirstRows(table, unused);
    const holdsNumbers = (column: number): boolean =>
      reader?.sample.texts(column).every((text) => isNumber(text) || isBoolean(text) || MISSING.test(text)) ??
      isNumeric?.[column] ??
      true;
    return new ExtraColumns(new Map(unused.filter(holdsNumbers).map((column) => [names[column], column])));
  }

  get names(): string[] {
    return [...this.byName.keys()];
  }

  /** The positions of some of the columns. */
  positions(names: readonly string[] = []): number[] {
    return names.flatMap((name) => this.byName.get(name) ?? []);
  }
}
