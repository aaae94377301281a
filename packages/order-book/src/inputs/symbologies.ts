import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { readSymbology, type Symbology } from '../formats/databento/symbology.ts';
import type { DataFile } from '../io/file.ts';
import { locate } from './walk.ts';

/** The symbology.json files of Databento downloads. Each is read once, and only if a file beside it lacks symbols. */
export class Symbologies {
  /** Those that were read. */
  readonly used: DataFile[] = [];
  private readonly byPath = new Map<string, Symbology | undefined>();

  /** `zipped` has the files in zips, by name. */
  constructor(private readonly zipped: ReadonlyMap<string, DataFile>) {}

  /** Returns the symbology in the same folder as a file. */
  async beside({ name }: DataFile): Promise<Symbology | undefined> {
    const path = join(dirname(name), 'symbology.json');
    if (!this.byPath.has(path)) this.byPath.set(path, await this.read(path));
    return this.byPath.get(path);
  }

  private async read(path: string): Promise<Symbology | undefined> {
    const file = this.zipped.get(path) ?? (existsSync(path) ? await locate(path) : undefined);
    if (typeof file !== 'object') return undefined;
    this.used.push(file);
    return readSymbology(file);
  }
}
