import { checkBookCount, checkName } from './limits.ts';
import { type Book, bookKey } from './rows.ts';

/** The books of one source, numbered as they first appear. */
export class BookList {
  readonly books: Book[] = [];
  private readonly indices = new Map<string, number>();

  constructor(private readonly file: string) {}

  /** Returns a book's index. A new book is checked against the limits and added. */
  indexOf(book: Book, key = bookKey(book)): number {
    const known = this.indices.get(key);
    if (known !== undefined) return known;
    checkName(book.symbol, this.file);
    checkName(book.venue, this.file);
    checkBookCount(this.books.length + 1, this.file);
    // V8 keeps a whole block of text alive while any substring of it is, so the strings are copied.
    const [symbol, venue, ownKey] = structuredClone([book.symbol, book.venue, key]);
    this.indices.set(ownKey, this.books.length);
    return this.books.push({ ...book, symbol, venue }) - 1;
  }
}
