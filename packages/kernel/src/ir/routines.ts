// Math functions as subroutines. The driver takes time in proportion to the code that it compiles, so a
// program with many divisions and calls of `Math` has one copy of each function that it uses often.
import { Builder } from './builder.ts';
import { type Block, type Compute, instructionsOf, type Program, type Variable } from './ir.ts';
import { expandOperation, OPERATIONS, type OperationName } from './operations.ts';

export interface Routine {
  readonly parameters: readonly Variable[];
  readonly result: Variable;
  readonly body: Block;
}

// Below these counts, expanding every call compiles quickly enough, and runs a little faster.
const MIN_CALLS_IN_ALL = 40;
const MIN_CALLS_OF_ONE = 3;

export const routineName = ({ operation, type }: Compute): string => `routine_${operation}_${type}`;

// The assembler expands a correctly rounded quotient or root into branches of its own.
const isCostly = (operation: OperationName): boolean =>
  OPERATIONS[operation].expand
    ? operation !== 'chain' && operation !== 'stopGradient'
    : operation === 'div' || operation === 'sqrt';

function routineFor({ operation, operands, type }: Compute): Routine {
  const builder = new Builder();
  const parameters = operands.map((): Variable => ({ type }));
  const value = expandOperation(
    builder,
    operation,
    parameters.map((parameter) => builder.read(parameter)),
  );
  return { parameters, result: builder.variable(type, value), body: builder.block };
}

export function chooseRoutines(program: Program): Map<string, Routine> {
  const calls = instructionsOf(program).filter(
    (each): each is Compute => each.kind === 'compute' && isCostly(each.operation),
  );
  const routines = new Map<string, Routine>();
  if (calls.length < MIN_CALLS_IN_ALL) return routines;
  const counts = new Map<string, number>();
  for (const call of calls) {
    const name = routineName(call);
    counts.set(name, (counts.get(name) ?? 0) + 1);
    if (counts.get(name) === MIN_CALLS_OF_ONE) routines.set(name, routineFor(call));
  }
  return routines;
}
