import { readFileSync } from 'node:fs';

/** The whole programs in a Markdown page: its `js` blocks. Fragments are marked `ts`. */
export function programsIn(page: string): string[] {
  return [...readFileSync(page, 'utf8').matchAll(/^```js\n(.*?)^```$/gms)].map((match) => match[1]);
}
