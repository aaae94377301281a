// Prepares a program for the back ends.
import { Diagnostic, reject } from '../errors.ts';
import { MAX_ITERATIONS, MAX_LOCAL_BYTES } from '../limits.ts';
import { Builder } from './builder.ts';
import { removeDeadCode } from './dead-code.ts';
import {
  type Block,
  bytesOf,
  type Instruction,
  instructionsOf,
  type Local,
  type Program,
  type Value,
} from './ir.ts';
import { expandOperation } from './operations.ts';
import { type Routine, routineName } from './routines.ts';

/** Copies blocks through a new builder, which simplifies and shares what the expansions have in common. */
class Expander {
  readonly #builder = new Builder();
  readonly #copies = new Map<Instruction | Value, Value | undefined>();

  constructor(private readonly routines: ReadonlyMap<string, Routine>) {}

  section(block: Block): Block {
    return this.#builder.fragment(() => this.#copyBlock(block))[0].block;
  }

  #copyBlock(block: Block): void {
    for (const instruction of block) this.#copies.set(instruction, this.#copy(instruction) ?? undefined);
  }

  #copyOf(value: Value): Value {
    return value.kind === 'constant'
      ? this.#builder.constant(value.type, value.value)
      : (this.#copies.get(value) as Value);
  }

  // biome-ignore lint/suspicious/noConfusingVoidType: only some instructions have a result
  #copy(instruction: Instruction): Value | void {
    const builder = this.#builder;
    switch (instruction.kind) {
      case 'compute': {
        const operands = instruction.operands.map((operand) => this.#copyOf(operand));
        const { operation } = instruction;
        const isCall = this.routines.has(routineName(instruction));
        return isCall ? builder.op[operation](...operands) : expandOperation(builder, operation, operands);
      }
      case 'parameter':
        return builder.parameter(instruction.source);
      case 'read':
        return builder.read(instruction.variable);
      case 'write':
        return builder.write(instruction.variable, this.#copyOf(instruction.value));
      case 'load':
        return builder.load(instruction.memory, this.#copyOf(instruction.index));
      case 'store':
        return builder.store(
          instruction.memory,
          this.#copyOf(instruction.index),
          this.#copyOf(instruction.value),
        );
      case 'blockSum':
        return builder.blockSum(this.#copyOf(instruction.value));
      case 'ticket':
        return builder.ticket(this.#copyOf(instruction.value));
      case 'check':
        return builder.check(this.#copyOf(instruction.condition), instruction.cause);
      case 'if':
        return builder.when(this.#copyOf(instruction.condition), () => this.#copyBlock(instruction.body));
      case 'loop':
        return builder.doWhile(() => {
          this.#copyBlock(instruction.body);
          return this.#copyOf(instruction.condition);
        });
    }
  }
}

function checkLocalMemory(program: Program): void {
  const memories = new Set(
    instructionsOf(program).map((instruction) => ('memory' in instruction ? instruction.memory : undefined)),
  );
  const locals = [...memories].filter((memory): memory is Local => memory?.space === 'local');
  const sizeOf = ({ element, length }: Local): number => bytesOf(element) * length;
  const bytes = locals.reduce((total, local) => total + sizeOf(local), 0);
  if (bytes <= MAX_LOCAL_BYTES) return;

  const { location, length } = locals.reduce((largest, local) =>
    sizeOf(local) > sizeOf(largest) ? local : largest,
  );
  const excess = `${bytes} bytes per row, and the limit is ${MAX_LOCAL_BYTES}`;
  if (!location) reject(`the function's arrays need ${excess}. Use fewer or shorter arrays`);
  throw new Diagnostic(
    length > MAX_ITERATIONS
      ? 'the gradient must save values from each iteration of this loop, but their number is not known when compiling. Give it and the loops around it a fixed bound, as in `for (let i = 0; i < 100; i++) { if (done) break; … }`'
      : `the gradient saves values from up to ${length} iterations of this loop. That needs ${excess}. Use fewer iterations, or f32`,
  ).at(location);
}

const maxIterationsOf = (block: Block): number =>
  block.reduce((total, instruction) => {
    const inner = 'body' in instruction ? maxIterationsOf(instruction.body) : 0;
    return total + (instruction.kind === 'loop' ? instruction.maxIterations * (1 + inner) : inner);
  }, 0);

/**
 * Where the bounds of the loops show that they cannot pass their limit, nothing needs to count iterations.
 */
function withoutLoopLimit(block: Block): Block {
  return block
    .filter((instruction) => instruction.kind !== 'check' || instruction.cause !== 'loopLimit')
    .map((instruction) =>
      'body' in instruction ? { ...instruction, body: withoutLoopLimit(instruction.body) } : instruction,
    );
}

/** Removes what is not needed, and checks that the rest is within the limits. */
export function prune({ prologue, body, epilogue }: Program): Program {
  const program = removeDeadCode({
    prologue,
    body: maxIterationsOf(body) > MAX_ITERATIONS ? body : withoutLoopLimit(body),
    epilogue,
  });
  checkLocalMemory(program);
  return program;
}

/** Expands every operation that is neither a primitive nor a call of one of the routines. */
export function expand(program: Program, routines: ReadonlyMap<string, Routine> = new Map()): Program {
  const expander = new Expander(routines);
  return removeDeadCode({
    prologue: expander.section(program.prologue),
    body: expander.section(program.body),
    epilogue: expander.section(program.epilogue),
  });
}
