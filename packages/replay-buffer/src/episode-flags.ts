// Finds the fields that show where episodes end, whether the options name them or not.
import { ArgumentError, refuse } from '@warpline/cuda-core';
import { addon } from './addon.ts';
import type { FieldLayout } from './fields.ts';
import type { NStepOptions, SequenceOptions } from './options.ts';

const MAX_BOUNDARIES = addon.constant('maxBoundaries');

/** The usual names of flags, in lower case and without separators. */
const USUAL_NAMES = {
  /** Set on an episode's last row, which may or may not be a termination. */
  end: /^((is|episode)?(dones?|terms?|terminals?|terminateds?|terminations?|ended|finished)|islast|gameover|episodeends?|endofepisode)$/,
  /** Set on an episode's last row, which is not a termination. */
  truncation: /^(is|timelimit)?(truncs?|truncateds?|truncations?|timeouts?|timedout|timelimit)$/,
  /** Set on an episode's first row. */
  start: /^(isfirst|isinit|(is)?episodestarts?)$/,
  /** Zero on an episode's last row. */
  continuation: /^((not|non)(dones?|terminals?|terminated)|continues?)$/,
};

type FlagKind = keyof typeof USUAL_NAMES;

interface FlagOptions {
  readonly nStep?: NStepOptions;
  readonly sequence?: SequenceOptions;
}

/** A field at which returns and sequences stop, though the discount stays. */
export interface Boundary {
  readonly name: string;
  readonly kind: FlagKind;
}

/** The flags that returns, sequences and stacks obey. */
export interface EpisodeFlags {
  readonly terminated?: string;
  readonly boundaries: readonly Boundary[];
}

const isScalar = ({ size, holdsFrames, scale }: FieldLayout): boolean =>
  size === 1 && !holdsFrames && scale === undefined;

/** Returns `name` if it names a field of one element. */
export function scalarName(label: string, name: unknown, fields: readonly FieldLayout[]): string {
  const field = fields.find((candidate) => candidate.name === name);
  return field && isScalar(field)
    ? field.name
    : refuse(
        `ReplayBuffer: ${label}`,
        `the name of a scalar field${field?.size === 1 ? ' that has no stack, scale or next field' : ''}`,
        name,
      );
}

function namedFlag(
  flag: 'terminated' | 'truncated',
  fields: readonly FieldLayout[],
  { nStep, sequence }: FlagOptions,
): string | undefined {
  const [ofReturns, ofSequences] = [nStep?.[flag], sequence?.[flag]];
  if (ofSequences !== undefined && ofReturns !== undefined && ofSequences !== ofReturns) {
    throw new ArgumentError(`ReplayBuffer: nStep.${flag} and sequence.${flag} must name the same field`);
  }
  if (ofReturns !== undefined) return scalarName(`nStep.${flag}`, ofReturns, fields);
  if (ofSequences !== undefined) return scalarName(`sequence.${flag}`, ofSequences, fields);
  return fields.find((field) => field.name === flag && isScalar(field))?.name;
}

function kindOf(name: string): FlagKind | undefined {
  const plain = name.toLowerCase().replace(/[^a-z0-9]/g, '');
  return (Object.keys(USUAL_NAMES) as FlagKind[]).find((kind) => USUAL_NAMES[kind].test(plain));
}

// Read as an end, a flag such as not_done or is_first would mean the opposite of its name.
function expectEndFlag(name: string | undefined): void {
  const kind = name === undefined ? undefined : kindOf(name);
  if (kind !== 'start' && kind !== 'continuation') return;
  throw new ArgumentError(
    `ReplayBuffer: a terminated or truncated flag must be set on an episode's last row, which '${name}' is not. ` +
      'Store such a flag in a field of its own',
  );
}

// Without a `terminated` flag, nothing says whether the next state's value counts where an episode ends.
function expectKnownEndings(boundaries: readonly Boundary[], { nStep }: FlagOptions): void {
  const end = boundaries.find(({ kind }) => kind === 'end');
  if (end) {
    const option = nStep === undefined ? 'sequence' : 'nStep';
    throw new ArgumentError(
      `ReplayBuffer: the field '${end.name}' looks like the end of an episode, which may be a termination or a ` +
        `truncation. Name it as ${option}.terminated or ${option}.truncated, or rename it if it is neither`,
    );
  }
  if (nStep !== undefined && boundaries.length > 0 && boundaries.every(({ kind }) => kind !== 'truncation')) {
    throw new ArgumentError(
      `ReplayBuffer: the field '${boundaries[0].name}' shows where episodes end, but not whether they ` +
        "terminated. Add a 'terminated' field that is 1 on a terminal step",
    );
  }
}

/** Throws an ArgumentError if the fields leave it open how an episode ended. */
export function episodeFlagsOf(fields: readonly FieldLayout[], options: FlagOptions): EpisodeFlags {
  const looksAhead = options.nStep !== undefined || options.sequence !== undefined;
  if (!looksAhead && !fields.some(({ holdsFrames }) => holdsFrames)) return { boundaries: [] };
  const terminated = namedFlag('terminated', fields, options);
  const truncated = namedFlag('truncated', fields, options);
  for (const name of [terminated, truncated]) expectEndFlag(name);
  const boundaries = fields.filter(isScalar).flatMap(({ name }): Boundary[] => {
    const kind = name === truncated ? 'truncation' : kindOf(name);
    return kind && name !== terminated ? [{ name, kind }] : [];
  });
  if (terminated === undefined && looksAhead) expectKnownEndings(boundaries, options);
  const stacked = fields.find(({ stack = 1 }) => stack > 1);
  if (stacked && terminated === undefined && boundaries.length === 0) {
    throw new ArgumentError(
      `ReplayBuffer: the stacks of '${stacked.name}' must stop at the start of an episode, but no field marks ` +
        "episodes. Add a field called 'terminated', 'truncated' or 'done'",
    );
  }
  if (boundaries.length > MAX_BOUNDARIES) {
    const names = boundaries.map(({ name }) => `'${name}'`).join(', ');
    throw new ArgumentError(
      `ReplayBuffer: at most ${MAX_BOUNDARIES} fields beside the terminated flag may mark episodes, but ${names} all do`,
    );
  }
  return { terminated, boundaries };
}
