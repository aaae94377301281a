import type { DataFile } from '../io/file.ts';
import { FillerLimit } from '../limits.ts';
import { readLines } from './lines.ts';

/** Consecutive lines that each should hold one record. */
export interface JsonLines {
  records: { text: string; line: number }[];
  /** The share of the file read so far. */
  progress: number;
}

/** A line that starts or ends with a bracket or brace is JSON, not a title. */
function countTitleLines(top: string[]): number {
  return top.findIndex((line) => /^\s*[[{]|[}\]],?\s*$/.test(line));
}

/** The first of a file's top lines that is JSON, or ''. */
export function firstJsonLine(top: string[]): string {
  return top[countTitleLines(top)] ?? '';
}

/** Streams a JSON Lines file without its title and empty lines. `top` is its first lines. */
export async function* readJsonLines(file: DataFile, top: string[]): AsyncGenerator<JsonLines> {
  const titleLines = countTitleLines(top);
  const filler = new FillerLimit(file.name);
  for await (const { lines, first, progress } of readLines(file)) {
    const records: JsonLines['records'] = [];
    for (const [index, text] of lines.entries()) {
      const line = first + index;
      if (line <= titleLines || text.trim() === '') filler.addFiller(text.length, line);
      else {
        filler.addRows(1);
        records.push({ text, line });
      }
    }
    yield { records, progress };
  }
}
