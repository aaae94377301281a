// A function that has been read, with the programs that have been compiled from it.
import { expectBoolean, expectChoice, expectOptions, refuse } from '@warpline/cuda-core';
import { type Launch, operationNamed } from '../addon.ts';
import { addModule, type Compiled, compile, type Target } from '../compiler/compile.ts';
import type { Signature } from '../compiler/signature.ts';
import { reject, reportingAs } from '../errors.ts';
import { type CapturedFunction, captureFunction } from '../reader/capture.ts';
import type { AnyFunction } from '../reader/parse.ts';
import type { KernelCache, KernelOptions, MemberOptions } from '../types.ts';
import { throughCache } from './disk-cache.ts';

const MAX_NAME_LENGTH = 80;

export const KERNEL_OPTIONS = ['name', 'precision', 'scope', 'cache', 'anyLength'] as const;

export class Kernel {
  /** Such as `rowwise(step)`. */
  readonly label: string;
  readonly precision: KernelOptions['precision'];
  readonly anyLength: boolean;
  readonly hasMembers: boolean;
  readonly #read: () => CapturedFunction;
  readonly #cache?: KernelCache;
  #source?: CapturedFunction;
  readonly #programs = new Map<string, number>();
  readonly #operations = new Map<string, (launch: Launch) => void>();

  /** `otherOptions` are the keys of `options` that the caller checks. */
  constructor(
    maker: string,
    original: AnyFunction,
    options: KernelOptions & MemberOptions,
    otherOptions: readonly string[] = [],
  ) {
    if (typeof original !== 'function') refuse(`${maker}: the first argument`, 'a function', original);
    const known = [...KERNEL_OPTIONS, ...otherOptions] as (keyof KernelOptions)[];
    const {
      name = original.name,
      precision,
      scope = {},
      cache,
    } = expectOptions(`${maker}: options`, options, known);
    if (typeof name !== 'string') refuse(`${maker}: name`, 'a string', name);
    if (typeof scope !== 'object' || scope === null) refuse(`${maker}: scope`, 'an object', scope);
    this.precision =
      precision === undefined ? precision : expectChoice(`${maker}: precision`, precision, ['f32', 'f64']);
    this.hasMembers = expectBoolean(
      `${maker}: members`,
      options.members === undefined ? false : options.members,
    );
    this.label = name ? `${maker}(${name.slice(0, MAX_NAME_LENGTH)})` : maker;
    if (cache !== undefined && (typeof cache?.folder !== 'string' || typeof cache.key !== 'string'))
      refuse(`${maker}: cache`, 'an object with the strings folder and key', cache);
    this.#cache = cache;
    this.anyLength = expectBoolean(`${maker}: anyLength`, options.anyLength ?? false);
    this.#read = () =>
      reportingAs(this.label, () => {
        const source = captureFunction(original, scope);
        const isReadable = typeof source === 'object' && source?.kind === 'function';
        return isReadable
          ? source
          : reject(
              'this is a class, or a native or bound function, so its code cannot be read. Write it as a plain function',
            );
      });
    if (!cache) this.#source = this.#read();
  }

  /** Returns the id of a module. */
  compile(label: string, signature: Signature, target: Target): number {
    const key = JSON.stringify([signature, target]);
    const build = (): Compiled => {
      const source = this.#source ?? this.#read();
      this.#source = source;
      return reportingAs(label, () => compile(source, signature, target));
    };
    const module =
      this.#programs.get(key) ??
      addModule(this.#cache ? throughCache(this.#cache, label + key, build) : build());
    this.#programs.set(key, module);
    return module;
  }

  launch(label: string, launch: Launch): void {
    const operation = this.#operations.get(label) ?? operationNamed(label);
    this.#operations.set(label, operation);
    operation(launch);
  }
}
