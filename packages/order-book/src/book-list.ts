import { checkBookCount, checkName } from './limits.ts';
import { type Book, bookKey } from './rows.ts';

/** The books of one source, numbered as they first appear. */
export class BookList {
  readonly books: Book[] = [];
  private readonly indices = new Map<string, number>();

  constructor(private readonly file: string) {}

  /** A book's index. A new one is added, within the limits. */
  indexOf(book: Book, key = bookKey(book)): number {
    const known = this.indices.get(key);
    if (known !== undefined) return known;
    checkName(book.symbol, this.file);
    checkName(book.venue, this.file);
    checkBookCount(this.books.length + 1, this.file);
    // A cell's text is a slice of its whole block, which a copy lets go of.
    const [symbol, venue, ownKey] = structuredClone([book.symbol, book.venue, key]);
    this.indices.set(ownKey, this.books.length);
    return this.books.push({ ...book, symbol, venue }) - 1;
  }
}
