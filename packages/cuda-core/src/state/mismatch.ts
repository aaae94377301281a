import { describeValue } from '../checks.ts';
import { type Contents, canonicalJson, type TensorInfo } from './contents.ts';
import type { Header } from './header.ts';

const MAX_SHOWN = 3;
const MAX_CHARACTERS = 200;

type Texts = ReadonlyMap<string, string | undefined>;

function settingsOf({ settings }: Header | Contents): Texts {
  return new Map(Object.entries(settings).map(([name, value]) => [name, canonicalJson(value)]));
}

function tensorsOf({ entries }: { entries: readonly TensorInfo[] }): Texts {
  return new Map(entries.map(({ name, dtype, shape }) => [name, `${dtype}[${shape.join(', ')}]`]));
}

function differences(kind: string, saved: Texts, present: Texts): string[] {
  const show = (text = 'absent'): string =>
    text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS)}…` : text;
  return [...new Set([...present.keys(), ...saved.keys()])]
    .filter((name) => saved.get(name) !== present.get(name))
    .map(
      (name) =>
        `the ${kind} ${describeValue(name)} is ${show(saved.get(name))} in the file, but ${show(present.get(name))} here`,
    );
}

/** Why a file does not fit a state, if it does not. Settings come first, since they explain shapes. */
export function findMismatch(header: Header, contents: Contents): string | undefined {
  const found = [
    ...differences('setting', settingsOf(header), settingsOf(contents)),
    ...differences('tensor', tensorsOf(header), tensorsOf(contents)),
  ];
  if (found.length === 0) return undefined;
  const more = found.length > MAX_SHOWN ? `; and ${found.length - MAX_SHOWN} more` : '';
  return found.slice(0, MAX_SHOWN).join('; ') + more;
}
