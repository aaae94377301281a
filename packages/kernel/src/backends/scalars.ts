// Finds what the interpreter need compute only once for a whole block: the counters of loops that all lanes run in
// step, and the indices that follow from them. Otherwise they would be half the work of a loop over an array.
import {
  assignmentsIn,
  type Block,
  flatten,
  type Instruction,
  type Loop,
  operandsOf,
  type Value,
  type Variable,
} from '../ir/ir.ts';

/** Each variable that is set just before a loop, moved once in each iteration, and assigned nowhere else. */
function findCounters(instructions: readonly Instruction[], sections: readonly Block[]): Map<Variable, Loop> {
  const assignments = assignmentsIn(instructions);
  const counters = new Map<Variable, Loop>();
  for (const block of [...sections, ...instructions.flatMap((each) => ('body' in each ? [each.body] : []))]) {
    for (const loop of block.filter((each) => each.kind === 'loop')) {
      for (const { variable } of loop.body.filter((each) => each.kind === 'write')) {
        const writes = assignments.get(variable) ?? [];
        if (variable.type === 'i32' && writes.length === 2 && block.includes(writes[0]))
          counters.set(variable, loop);
      }
    }
  }
  return counters;
}

/** Whether `user` can take an operand that only the first lane holds. */
function acceptsScalar(user: Instruction, operand: Value, scalars: ReadonlySet<unknown>): boolean {
  if (user.kind === 'store') return user.value !== operand;
  return user.kind === 'load' || user.kind === 'loop' || scalars.has(user);
}

/** The computations, reads and writes that are the same in every lane, and that no lane needs for itself. */
export function findScalars(sections: readonly Block[]): Set<Instruction | Value> {
  const instructions = flatten(sections.flat());
  const counters = findCounters(instructions, sections);
  // This starts from all that might qualify, and takes away until the rest support each other.
  const scalars = new Set<Instruction | Value>(
    counters.size === 0
      ? []
      : instructions.filter(
          (each) => each.kind === 'compute' || each.kind === 'read' || each.kind === 'write',
        ),
  );
  const isUniform = (value: Value): boolean => value.kind === 'constant' || scalars.has(value);
  for (let before = -1; before !== scalars.size + counters.size; ) {
    before = scalars.size + counters.size;
    for (const instruction of instructions) {
      const operands = operandsOf(instruction);
      const variable = 'variable' in instruction ? instruction.variable : undefined;
      const loop = variable && counters.get(variable);
      if (!operands.every(isUniform) || (variable && !(loop && isUniform(loop.condition))))
        scalars.delete(instruction);
      if (variable && !scalars.has(instruction)) counters.delete(variable);
    }
    for (const user of instructions.toReversed()) {
      for (const operand of operandsOf(user))
        if (!acceptsScalar(user, operand, scalars)) scalars.delete(operand);
    }
  }
  return scalars;
}
