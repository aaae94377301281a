// Removes every instruction that no output or check depends on.
import {
  assignmentsIn,
  type Block,
  type Instruction,
  instructionsOf,
  operandsOf,
  type Program,
  placeOf,
} from './ir.ts';

const hasEffect = (instruction: Instruction): boolean =>
  instruction.kind === 'check' || (instruction.kind === 'store' && instruction.memory.space === 'buffer');

function findLive(instructions: readonly Instruction[]): Set<Instruction> {
  const assignments = assignmentsIn(instructions);
  const parents = new Map<Instruction, Instruction>();
  for (const parent of instructions) {
    if ('body' in parent) for (const child of parent.body) parents.set(child, parent);
  }

  // A set's iterator also visits what is added on the way.
  const live = new Set(instructions.filter(hasEffect));
  for (const instruction of live) {
    const parent = parents.get(instruction);
    if (parent) live.add(parent);
    for (const operand of operandsOf(instruction)) if (operand.kind !== 'constant') live.add(operand);
    if (instruction.kind !== 'read' && instruction.kind !== 'load') continue;
    for (const assignment of assignments.get(placeOf(instruction)) ?? []) live.add(assignment);
    assignments.delete(placeOf(instruction));
  }
  return live;
}

export function removeDeadCode(program: Program): Program {
  const live = findLive(instructionsOf(program));
  const sweep = (block: Block): Block =>
    block
      .filter((instruction) => live.has(instruction))
      .map((instruction) =>
        'body' in instruction ? { ...instruction, body: sweep(instruction.body) } : instruction,
      );
  return { prologue: sweep(program.prologue), body: sweep(program.body), epilogue: sweep(program.epilogue) };
}
