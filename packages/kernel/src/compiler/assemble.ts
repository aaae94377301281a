// Builds a whole program around a function: loads its inputs, evaluates it, differentiates it, and stores the
// results.
import { sizeOf } from '@warpline/cuda-core';
import { differentiate, type Seed, type Sink } from '../derivative/differentiate.ts';
import { reject } from '../errors.ts';
import { call } from '../evaluator/calls.ts';
import { Context, Restart, type StorageHints } from '../evaluator/context.ts';
import { getProperty, structOf } from '../evaluator/properties.ts';
import { randomParameter } from '../evaluator/random.ts';
import { toTerm } from '../evaluator/scope.ts';
import { alternativesOf, describe, is, isNullish, type Term } from '../evaluator/terms.ts';
import type { Block, Local, Memory, Program, Value } from '../ir/ir.ts';
import type { CapturedFunction, Unusable } from '../reader/capture.ts';
import { Elements, inLanesWithRows } from './elements.ts';
import { fieldsOf, type Input, isShort, loadInput, loadNumber, loadShort } from './inputs.ts';
import { forEachOfRow, prepareOutput, type Row, Sum, toRow } from './outputs.ts';
import type { InputType, NumberType, OutputType, Signature, TensorType } from './signature.ts';
import { StateField } from './state.ts';

const NO_RANDOM: Unusable = {
  kind: 'unusable',
  reason: 'the function draws random numbers, so the call needs a Random. Pass the option { random }',
};
const MAX_RESTARTS = 40;

export function assemble(source: CapturedFunction, signature: Signature): Program {
  const hints: StorageHints = new Map();
  for (let restarts = 0; restarts < MAX_RESTARTS; restarts++) {
    try {
      const context = new Context(signature.float, hints);
      const program = new Assembler(context, source, signature).assemble();
      if (!context.isOutdated) return program;
    } catch (error) {
      if (!(error instanceof Restart)) throw error;
    }
  }
  return reject(
    'the function makes too many long arrays of objects or booleans. Use numbers, or split the function',
  );
}

class Assembler {
  readonly #context: Context;
  #randomState?: [key: Value, call: Value];
  #ticket?: Value;
  #state: StateField[] = [];
  /** Plain numbers are converted once for each lane, not once for each row. */
  readonly #numbers = new Map<InputType, Value>();
  readonly #sums = new Map<OutputType, Sum>();
  /** For each long input that needs a gradient, the memory in which that is added up. */
  readonly #accumulators = new Map<string, Memory>();
  readonly #sinks = new Map<Value, Sink>();

  constructor(
    context: Context,
    private readonly source: CapturedFunction,
    private readonly signature: Signature,
  ) {
    this.#context = context;
  }

  assemble(): Program {
    const section = (build: () => void): Block => this.#context.builder.fragment(build)[0].block;
    return {
      prologue: section(() => this.#prologue()),
      body: section(() => this.#body()),
      epilogue: section(() => this.#epilogue()),
    };
  }

  #prologue(): void {
    const context = this.#context;
    const { builder } = context;
    const { random, state = [], inputs, outputs, seeds = [], gradients = [] } = this.signature;
    for (const [, type] of [...inputs, ...seeds]) {
      if (type.kind === 'number') this.#numbers.set(type, loadNumber(context, type));
    }
    const counter = random && new Elements(builder, random.counter);
    this.#randomState = counter && [counter.load(0), counter.load(1)];
    if (this.#randomState && random?.counter.isWritten) this.#ticket = builder.ticket(this.#randomState[1]);
    this.#state = state.map(([name, type]) => new StateField(context, name, type));
    for (const [name, type] of [...outputs, ...gradients]) {
      if (type.kind !== 'sum') continue;
      if (isShort(type.shape)) this.#sums.set(type, new Sum(context, type));
      else
        inLanesWithRows(builder, () =>
          this.#startAccumulator(name, new Elements(builder, type.target).buffer, type.shape),
        );
    }
  }

  #startAccumulator(name: string, memory: Memory, shape: readonly number[]): void {
    const { builder } = this.#context;
    builder.forEachIndex(sizeOf(shape), (index) => builder.store(memory, index, 0));
    this.#accumulators.set(name, memory);
  }

  #body(): void {
    const context = this.#context;
    const { builder, math } = context;
    const { outputs, seeds = [], gradients = [] } = this.signature;
    builder.write(context.iterations, 0);
    for (const [name, { kind, shape }] of gradients) {
      if (kind === 'tensor' && !isShort(shape))
        this.#startAccumulator(name, { space: 'local', element: math.float, length: sizeOf(shape) }, shape);
    }
    const inputs = new Map<string, Input>(
      this.signature.inputs.map(([name, type]) => {
        if (type.kind === 'number') return [name, { values: [], toTerm: () => this.#numbers.get(type) }];
        const memory = this.#accumulators.get(name);
        return [name, loadInput(context, type, memory && { memory, sinks: this.#sinks })];
      }),
    );

    const [forward, { commits, seeded }] = builder.fragment(() => {
      const result = this.#evaluate(inputs);
      const state = this.#state.length > 0 ? this.#field(result, 'state') : undefined;
      return {
        commits: [
          ...outputs.map(([name, type]) => this.#prepare(name, this.#field(result, name), type)),
          ...this.#state.map((field) => field.prepare(this.#field(state, field.name, 'state'))),
        ],
        seeded: seeds.map(([name, type]) =>
          this.#floatRow(name, this.#field(result, name), type.kind === 'tensor' ? type.shape : []),
        ),
      };
    });
    if (gradients.length > 0) commits.push(...this.#withGradients(forward.block, seeded, inputs));
    else builder.inline(forward);
    for (const commit of commits) commit();
  }

  #evaluate(inputs: ReadonlyMap<string, Input>): Term {
    const context = this.#context;
    const { state, defaultOutput } = this.signature;
    const terms = [...inputs].map(([name, input]) => [name, input.toTerm()] as const);
    const row = fieldsOf(context, 'input', terms);
    const random = this.#randomState ? randomParameter(context, this.#randomState) : NO_RANDOM;
    const carried = this.#state.map((field) => [field.name, field.read()] as const);
    const parameters = state ? [fieldsOf(context, 'state', carried), row, random] : [row, random];
    const result = call(context, toTerm(context, this.source), parameters);
    const isObject = alternativesOf(result).some(({ term }) => is(term, 'struct'));
    return defaultOutput && !isObject ? structOf(context, [[defaultOutput, result]]) : result;
  }

  #field(object: Term, name: string, noun = 'result'): Term {
    const structs = alternativesOf(object)
      .map(({ term }) => term)
      .filter((term) => !isNullish(term));
    if (isNullish(object) || !structs.every((term) => is(term, 'struct'))) {
      reject(
        `the function's ${noun} must be an object such as { ${name} }, but is ${describe(object)}. In an arrow function, write => ({ ${name} })`,
      );
    }
    const field = getProperty(this.#context, object, name, true);
    const names = new Set(structs.flatMap((struct) => [...struct.cells.keys()]));
    return field !== undefined
      ? field
      : reject(
          `the function's ${noun} has no \`${name}\`. Return it, or use one of those that it has: ${[...names].join(', ')}`,
        );
  }

  #floatRow(name: string, term: Term, shape: readonly number[]): Row {
    const { math } = this.#context;
    return toRow(this.#context, name, term, shape, math.float, (x) => math.toFloat(x));
  }

  #prepare(name: string, term: Term, type: OutputType): () => void {
    if (type.kind === 'tensor') return prepareOutput(this.#context, name, term, type);
    const values = this.#floatRow(name, term, type.shape) as Value[];
    return () => this.#sums.get(type)?.add(values);
  }

  /** Appends the forward code and its reverse sweep. Returns the functions that store the gradients. */
  #withGradients(block: Block, seeded: readonly Row[], inputs: ReadonlyMap<string, Input>): (() => void)[] {
    const { builder } = this.#context;
    const [seeds, arraySeeds]: [Seed[], Map<Local, Local>] = [[], new Map()];
    for (const [position, [, type]] of (this.signature.seeds ?? []).entries()) {
      const row = seeded[position];
      if ('space' in row) arraySeeds.set(row, this.#copyToLocal(type as TensorType));
      else seeds.push(...this.#loadSeeds(type).map((gradient, index) => ({ value: row[index], gradient })));
    }
    const gradientOf = differentiate(builder, { block, seeds, arraySeeds, sinks: this.#sinks });
    return (this.signature.gradients ?? []).map(([name, type]) =>
      this.#prepareGradient(
        type,
        this.#accumulators.get(name) ?? (inputs.get(name) as Input).values.map(gradientOf),
      ),
    );
  }

  #loadSeeds(type: TensorType | NumberType): Value[] {
    return type.kind === 'number' ? [this.#numbers.get(type) as Value] : loadShort(this.#context, type);
  }

  #copyToLocal(type: TensorType): Local {
    const { builder, math } = this.#context;
    const elements = new Elements(builder, type);
    const local: Local = { space: 'local', element: math.float, length: sizeOf(type.shape) };
    builder.forEachIndex(local.length, (index) =>
      builder.store(local, index, elements.codec.decode(this.#context, elements.load(index))),
    );
    return local;
  }

  #prepareGradient(type: OutputType, gradient: Memory | Value[]): () => void {
    const context = this.#context;
    // A long sum is already where it belongs.
    if (type.kind === 'sum') return () => this.#sums.get(type)?.add(gradient as Value[]);
    const elements = new Elements(context.builder, type);
    return () =>
      forEachOfRow(context, gradient as Row, (index, value) =>
        elements.store(index, elements.codec.encode(context, value)),
      );
  }

  #epilogue(): void {
    const { builder } = this.#context;
    for (const field of this.#state) field.finish();
    for (const sum of this.#sums.values()) sum.finish();
    const { random } = this.signature;
    if (!random || !this.#randomState) return;
    const [key, calls] = this.#randomState;
    const { add, eq, or } = builder.op;
    builder.when(eq(or(builder.parameter('member'), builder.parameter('lane')), 0), () => {
      const saved = random.saved && new Elements(builder, random.saved);
      saved?.store(0, key);
      saved?.store(1, calls);
    });
    if (this.#ticket)
      builder.when(eq(this.#ticket, 1), () => new Elements(builder, random.counter).store(1, add(calls, 1)));
  }
}
