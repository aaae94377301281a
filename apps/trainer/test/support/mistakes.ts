import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { configSchema } from '../../src/config/schema.ts';
import { flatten } from '../../src/config/table.ts';
import { CLI } from './cli.ts';

/** A command with one thing wrong. It runs in a folder with `small.toml`, `day.dbn` and a finished `run`. */
export interface Mistake {
  readonly name: string;
  readonly args: string[];
  readonly prepare?: (folder: string) => void;
}

const TRIAL = 'run/fold-0/seed-1';
const CORRECT = {
  train: ['train', 'day.dbn', '--config', 'small.toml', '--out', 'new'],
  sweep: ['sweep', 'day.dbn', '--config', 'small.toml', '--grid', 'steps=1,2', '--out', 'new'],
  resume: ['train', '--resume', '--out', 'run'],
  evaluate: ['evaluate', 'day.dbn', '--models-dir', 'run'],
  predict: ['predict', 'day.dbn', '--model', `${TRIAL}/model.safetensors`],
  inspect: ['inspect', 'day.dbn'],
  report: ['report', 'run'],
};

const ODD_NUMBERS = '0 1 2 7 -1 0.5 0.999999999 1e-300 1e-30 80 1e6 1e300 nan inf 2147483648'.split(' ');
const ODD_VALUES = [...ODD_NUMBERS, '""', '"text"', 'true', '{}', '[]', '[1]', '[1000000]', '1970-01-01'];
// A million steps are slow, and no mistake.
const SLOW = /(steps|patience|rows)=1e6|(trials|folds)=80/i;
const ODD_WORDS = [
  ...['', ' ', '-1', '0', '2', '0.5', '1e999', 'nan', '9'.repeat(30), '__proto__', '9999-12-31', 'cuda:99'],
  ...['.', 'run', 'day.dbn', 'small.toml', 'day.dbn/below', 'missing/below', 'é\n<b>', 'x'.repeat(5000)],
];

/** Every setting with every odd value, as `--set` takes them. */
export function oddSettings(): string[] {
  const keys = [...flatten(configSchema.parse({})).keys(), 'steps', 'data.from', 'data.to'];
  return keys
    .flatMap((key) => ODD_VALUES.map((value) => `${key}=${value}`))
    .filter((text) => !SLOW.test(text));
}

export function settingMistake(text: string): Mistake {
  return { name: `--set ${text}`, args: [...CORRECT.train, '--set', text] };
}

/** Every flag and argument of every command, with every odd word. */
export function flagMistakes(): Mistake[] {
  return ['train', 'sweep', 'evaluate', 'predict', 'inspect', 'report'].flatMap((command) => {
    const correct = CORRECT[command];
    const help = execFileSync(process.execPath, [CLI, command, '--help'], { encoding: 'utf8' });
    const flags = help.match(/--[\w-]+(?= <)/g) ?? [];
    return ODD_WORDS.flatMap((word) => [
      correct.with(1, word),
      ...flags.map((flag) => [...correct, flag, word]),
    ]).map((args) => ({ name: JSON.stringify(args).slice(0, 150), args }));
  });
}

const replace = (text) => (path) => writeFileSync(path, text);
const edit = (change) => (path) => writeFileSync(path, change(readFileSync(path, 'latin1')), 'latin1');
const DAMAGE = {
  missing: (path) => rmSync(path),
  empty: replace(''),
  null: replace('null\n'),
  'another shape': replace('{"format":1}\n'),
  'cut in half': edit((text) => text.slice(0, text.length / 2)),
  'a key renamed': edit((text) => text.replace(/"(config|models|phase|chosenSteps)"/, '"other"')),
  'numbers as text': edit((text) => text.replace(/: ?(\d+),/g, ':"$1",')),
};

/** Every file that a run keeps, damaged in every way, under each command that reads runs. */
export function fileMistakes(): Mistake[] {
  const files = [
    'run/run.json',
    'run/fold-0/result.json',
    ...['outcome.json', 'metrics.jsonl', 'model.safetensors'].map((name) => `${TRIAL}/${name}`),
  ];
  const commands = ['resume', 'evaluate', 'report'];
  return files.flatMap((file) =>
    Object.entries(DAMAGE).flatMap(([how, damage]) =>
      commands.map((command) => ({
        name: `${command} with ${file} ${how}`,
        args: CORRECT[command],
        prepare(folder) {
          // Only an unfinished fold reads its trials' files again.
          if (command === 'resume' && file.startsWith(TRIAL)) rmSync(join(folder, 'run/fold-0/result.json'));
          damage(join(folder, file));
        },
      })),
    ),
  );
}
