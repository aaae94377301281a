// Shows a place in a function as its file, its line and a caret, through a source map if the file has one
// inline.
import { existsSync, readFileSync } from 'node:fs';
import { SourceMap, type SourceMapPayload, type SourceMapping } from 'node:module';
import { basename } from 'node:path';
import { getLineInfo, type Node } from 'acorn';
import { type Origin, originOf } from './inspector.ts';
import type { Source } from './parse.ts';

export interface Location {
  readonly source: Source;
  readonly node: Node;
}

interface Excerpt {
  readonly place: string;
  readonly text: string;
  readonly column: number;
}

const INLINE_MAP = /^data:application\/json[^,]*;base64,/;
// A minified function is one long line.
const CONTEXT_COLUMNS = 60;

function mappedExcerpt({ sourceMapUrl = '' }: Origin, line: number, column: number): Excerpt | undefined {
  if (!INLINE_MAP.test(sourceMapUrl)) return undefined;
  const payload: SourceMapPayload = JSON.parse(
    Buffer.from(sourceMapUrl.replace(INLINE_MAP, ''), 'base64').toString(),
  );
  const { originalSource, originalLine, originalColumn } = new SourceMap(payload).findEntry(
    line,
    column,
  ) as SourceMapping;
  const included = payload.sourcesContent?.[payload.sources.indexOf(originalSource)];
  const text = (included ?? (existsSync(originalSource) ? readFileSync(originalSource, 'utf8') : '')).split(
    '\n',
  )[originalLine];
  return !text
    ? undefined
    : { place: `${basename(originalSource)}:${originalLine + 1}`, text, column: originalColumn };
}

function excerptAt({ source: { original, text, node: root, offset }, node }: Location): Excerpt {
  const { line, column } = getLineInfo(text, node.start - offset);
  const own = { place: `line ${line} of the function`, text: text.split('\n')[line - 1], column };
  const origin = originOf(original);
  if (!origin) return own;
  const start = getLineInfo(text, root.type === 'ArrowFunctionExpression' ? 0 : text.indexOf('('));
  const fileLine = origin.line + line - start.line;
  const fileColumn = line === start.line ? origin.column + column - start.column : column;
  return (
    mappedExcerpt(origin, fileLine, fileColumn) ?? {
      ...own,
      place: `${basename(origin.url)}:${fileLine + 1}`,
    }
  );
}

export function describeLocation(location: Location): string {
  const { place, text, column } = excerptAt(location);
  const before = text.slice(Math.max(0, column - CONTEXT_COLUMNS), column).trimStart();
  const line = before + text.slice(column, column + CONTEXT_COLUMNS).trimEnd();
  const name = location.source.original.name || 'an anonymous function';
  return `  in ${name} (${place}):\n    ${line}\n    ${' '.repeat(before.length)}^`;
}
