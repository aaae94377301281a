import { readdir, realpath, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { check } from '../arguments.ts';
import { InputError } from '../errors.ts';
import { type DataFile, diskFile, signature, toReadError } from '../io/file.ts';
import { isZip, zipEntries } from '../io/zip.ts';

/** A file or folder that was not read. */
export interface SkippedFile {
  name: string;
  /** Why, in words. */
  reason: string;
}

/** Gives the reason to skip a file or folder that was found in a folder, or nothing to use it. */
export type SkipEntry = (entry: {
  path: string;
  isFolder: boolean;
}) => string | undefined | Promise<string | undefined>;

const METADATA =
  /^(metadata|manifest|condition|symbology)( ?\(\d+\)| copy( \d+)?)?\.(json|csv)$|(readme|licen[cs]e)[^.]*(\.(txt|md))?$/i;
/**
 * A file with one of these extensions must be read or refused. Skipping it could mean training on part of the
 * data.
 */
const DATA =
  /\.(dbn|dbz|csv|tsv|json|jsonl|ndjson|zst|zstd|gz|zip|7z|parquet|pq|bz2|xz|tar|tgz|rar)$|_ob\d+\.data$/i;
const UNFINISHED = /\.(part|partial|crdownload|download)$/i;
const HIDDEN = /(^|\/)(\.[^./]|__MACOSX\/|~\$)/;

/** Orders text by code unit, the same in every locale. */
export function compareText(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

/** Returns the file at a path, or the real path if it is a folder. */
export async function locate(path: string): Promise<DataFile | string> {
  try {
    const status = await stat(path);
    if (status.isDirectory()) return await realpath(path);
    if (status.isFile()) return diskFile(path, await realpath(path), status.size);
  } catch (error) {
    throw toReadError(error, path);
  }
  throw new InputError(
    'this is a pipe or a device, not an ordinary file, and the data must be read twice. Save it to a file.',
    {
      file: path,
    },
  );
}

/** Finds the data files under paths. Folders and zips are opened, and no file is found twice. */
export class FileWalker {
  readonly skipped: SkippedFile[] = [];
  /** Every file in the zips that were opened, by name. */
  readonly zipped = new Map<string, DataFile>();
  private readonly seen = new Set<string>();

  constructor(
    private readonly skipEntry: SkipEntry | undefined,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** The data files at or under a path that the user gave. */
  async filesAt(path: string): Promise<DataFile[]> {
    // A shell pattern such as folder/* also matches the vendor's metadata.
    const found = await locate(path);
    if (typeof found !== 'string' && METADATA.test(basename(path))) return this.skip(path, 'vendor metadata');
    return this.open(path, found);
  }

  /** Whether this is the first time that a file or folder is met. */
  isNew(identity: string): boolean {
    const known = this.seen.has(identity);
    this.seen.add(identity);
    return !known;
  }

  private async open(path: string, found: DataFile | string): Promise<DataFile[]> {
    this.signal?.throwIfAborted();
    if (!this.isNew(typeof found === 'string' ? found : found.identity)) return [];
    if (typeof found === 'string') return this.openFolder(path);
    return isZip(await signature(found)) ? this.openZip(found) : [found];
  }

  private async openFolder(path: string): Promise<DataFile[]> {
    const entries = await readdir(path, { withFileTypes: true }).catch((error) => {
      throw toReadError(error, path);
    });
    const files: DataFile[][] = [];
    for (const entry of entries.sort((a, b) => compareText(a.name, b.name))) {
      if (HIDDEN.test(`${entry.name}/`)) continue;
      const child = join(path, entry.name);
      const target = entry.isSymbolicLink() ? await stat(child).catch(() => entry) : entry;
      const isFolder = target.isDirectory();
      const reason = await this.skipEntry?.({ path: child, isFolder });
      check(
        reason === undefined || typeof reason === 'string',
        'the result of skip()',
        'text or undefined',
        reason,
      );
      if (reason !== undefined) this.skip(child, reason);
      else if (isFolder || this.isData(child)) files.push(await this.open(child, await locate(child)));
    }
    return files.flat();
  }

  private async openZip(archive: DataFile): Promise<DataFile[]> {
    const entries = await zipEntries(archive);
    if (entries.some(({ name }) => name.endsWith('/[Content_Types].xml') || name.endsWith('/content.xml'))) {
      throw new InputError("this is a spreadsheet, which rounds times. Use the vendor's file.", {
        file: archive.name,
      });
    }
    for (const entry of entries) this.zipped.set(join(entry.name), entry);
    return entries
      .filter(({ name }) => !HIDDEN.test(name.slice(archive.name.length)) && this.isData(name))
      .sort((a, b) => compareText(a.name, b.name));
  }

  private isData(path: string): boolean {
    if (UNFINISHED.test(path)) {
      throw new InputError('this download is not finished. Finish it, or remove the file.', { file: path });
    }
    if (METADATA.test(basename(path))) this.skip(path, 'vendor metadata');
    else if (!DATA.test(path)) this.skip(path, 'not named as a data file');
    else return true;
    return false;
  }

  /** Lists a file as skipped, once. */
  skip(name: string, reason: string): [] {
    if (this.isNew(`skipped ${name}`)) this.skipped.push({ name, reason });
    return [];
  }
}
