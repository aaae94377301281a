// Chooses the rows that the interpreter copies through local memory. A loop over a long row takes one element
// from each lane's row at a time, and so from as many cache lines as there are lanes. Local memory has the
// lanes of each element side by side, so such a row is transposed into it once, or out of it.
import { type Block, type Buffer, flatten, type Local } from '../ir/ir.ts';

export function stageRows(body: Block): Map<Buffer, Local> {
  const inLoops = flatten(body).flatMap((instruction) =>
    instruction.kind === 'loop' ? instruction.body : [],
  );
  const staged = new Map<Buffer, Local>();
  for (const instruction of flatten(inLoops)) {
    if (!('memory' in instruction) || instruction.memory.space !== 'buffer') continue;
    const { element, rowLength } = instruction.memory;
    if (rowLength) staged.set(instruction.memory, { space: 'local', element, length: rowLength });
  }
  return staged;
}
