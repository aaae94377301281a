// The CUDA back end: writes a program as PTX, which the driver compiles. Each lane is a thread.
import { BLOCK_LANES, FAULT_KEY, faultCode, type Ptx } from '../addon.ts';
import { bytesOf, flatten, type Load, type Program } from '../ir/ir.ts';
import { EXTENT, FAULTS_OFFSET, numberOffset } from './ptx-parameters.ts';
import { isVectorizable, PtxWriter } from './ptx-writer.ts';

/**
 * How threads get their rows. `single`: a thread is a lane with one row. `steps`: a lane loops over many rows.
 * `lanes`: each lane has one row, and there are so many that a thread may take several lanes.
 */
export type Schedule = 'single' | 'steps' | 'lanes';

/** What the back end must know of the launches that will run a program. */
export interface Layout {
  readonly bindings: number;
  readonly numbers: number;
  readonly schedule: Schedule;
}

/** The loads that can be issued before their step begins: those that every row makes from fixed places. */
const earlyLoadsOf = ({ body }: Program): Load[] =>
  body.filter(
    (instruction): instruction is Load => instruction.kind === 'load' && isVectorizable(instruction),
  );

// A GPU reaches its bandwidth only if each thread has about this many bytes on their way.
const BYTES_IN_FLIGHT = 32;
const MAX_UNROLL = 8;
const MAX_UNROLLED_INSTRUCTIONS = 600;

function unrollFor(program: Program): number {
  const bytes = earlyLoadsOf(program).reduce((total, { memory }) => total + bytesOf(memory.element), 0);
  const wanted = Math.min(
    BYTES_IN_FLIGHT / bytes,
    MAX_UNROLLED_INSTRUCTIONS / flatten(program.body).length,
    MAX_UNROLL,
  );
  return 2 ** Math.max(0, Math.floor(Math.log2(wanted)));
}

/** Starts `unroll` rows, by finding their places and issuing their early loads. Returns a writer for each. */
function startRows(writer: PtxWriter, program: Program, schedule: Schedule, unroll: number): PtxWriter[] {
  return Array.from({ length: unroll }, (_, copy) => {
    const [laneOffset, stepOffset] = schedule === 'lanes' ? [copy * BLOCK_LANES, 0] : [0, copy];
    const row = writer.forRow(laneOffset);
    if (schedule === 'steps') {
      row.line(`add.u32 ${row.step}, %firstStep, ${stepOffset};`);
      row.line(`mad.lo.s32 ${row.row}, ${row.step}, %rowsPerStep, %laneRow;`);
      row.line(`setp.lt.and.u32 ${row.hasRow}, ${row.step}, %steps, %hasLane;`);
      row.line(`setp.lt.and.u32 ${row.hasRow}, ${row.row}, %rows, ${row.hasRow};`);
    } else {
      row.line(`add.u32 ${row.row}, %lane, ${laneOffset};`);
      row.line(`setp.lt.u32 ${row.hasRow}, ${row.row}, %rows;`);
    }
    row.block(earlyLoadsOf(program), `@${row.hasRow} `);
    return row;
  });
}

function finishRows(rows: readonly PtxWriter[], program: Program): void {
  const early = new Set<unknown>(earlyLoadsOf(program));
  const rest = program.body.filter((instruction) => !early.has(instruction));
  for (const row of rows) {
    row.line(`@!${row.hasRow} bra ${row.end};`);
    row.block(rest);
    if (row.causes.size > 0) writeFaults(row);
    row.line(`${row.end}:`);
  }
}

/** Where a row that failed a check goes. This follows Faults::raise in the core's faults.h. */
function writeFaults(row: PtxWriter): void {
  const { groupShift, elementShift, noElement } = FAULT_KEY;
  const [raise, retry] = [row.label(), row.label()];
  row.line(`bra ${row.end};`);
  for (const [cause, label] of row.causes)
    row.line(`${label}: mov.u64 %key, ${faultCode(cause)}; bra ${raise};`);
  row.line(`${raise}: {
  .reg .b32 element; .reg .b64 part, address, seen, expected; .reg .pred isSet, goesOn;
  min.u32 element, ${row.row}, ${noElement};
  mad.wide.u32 %key, element, ${2 ** elementShift}, %key;
  ld.param.u64 part, [launch+${FAULTS_OFFSET + 16}];
  or.b64 %key, %key, part;
  ld.param.u64 address, [launch+${FAULTS_OFFSET}];
  mov.u64 expected, -1;
${retry}:
  atom.global.cas.b64 seen, [address], expected, %key;
  setp.eq.u64 isSet, seen, expected;
  mov.u64 expected, seen;
  xor.b64 part, seen, %key;
  shr.u64 part, part, ${groupShift};
  setp.eq.and.u64 goesOn, part, 0, !isSet;
  setp.gt.and.u64 goesOn, seen, %key, goesOn;
  @goesOn bra ${retry};
  ld.param.u64 address, [launch+${FAULTS_OFFSET + 8}];
  @isSet st.volatile.global.u32 [address], 1;
}`);
}

function writeKernel(writer: PtxWriter, program: Program, schedule: Schedule, unroll: number): void {
  if (schedule === 'steps') {
    writer.block(program.prologue);
    writer.line('mov.u32 %firstStep, 0;');
    writer.line('nextSteps:');
    finishRows(startRows(writer, program, schedule, unroll), program);
    writer.line(`add.u32 %firstStep, %firstStep, ${unroll};`);
    writer.line(
      '{ .reg .pred goesOn; setp.lt.and.u32 goesOn, %firstStep, %steps, %hasLane; @goesOn bra nextSteps; }',
    );
  } else {
    // The rows' loads go first, so that they need not wait for the prologue's.
    const rows = startRows(writer, program, schedule, unroll);
    writer.block(program.prologue);
    finishRows(rows, program);
  }
  writer.block(program.epilogue);
}

export function toPtx(program: Program, { bindings, numbers, schedule }: Layout): Ptx {
  const writer = PtxWriter.create(bindings);
  const unroll = schedule === 'single' ? 1 : unrollFor(program);
  const lanesPerThread = schedule === 'lanes' ? unroll : 1;
  writeKernel(writer, program, schedule, unroll);
  const { globals, declarations, code } = writer.finish();
  const module = (target: number, wait: string): string => `.version 7.8
.target sm_${target}
.address_size 64
${globals}
.visible .entry row_function(.param .align 8 .b8 launch[${numberOffset(bindings, numbers)}])
.maxntid ${BLOCK_LANES}, 1, 1
{
.reg .b32 %thread, %lane, %laneRow, %firstStep, ${EXTENT.map((name) => `%${name}`).join(', ')};
.reg .b64 %key;
.reg .pred %hasLane, %true, %false;
${declarations}
${EXTENT.map((name, index) => `ld.param.u32 %${name}, [launch+${4 * index}];`).join('\n')}
mov.u32 %thread, %tid.x;
mov.u32 %lane, %ctaid.x;
mad.lo.s32 %lane, %lane, ${BLOCK_LANES * lanesPerThread}, %thread;
mad.lo.s32 %laneRow, %lane, %rowsPerLane, %firstRow;
setp.lt.u32 %hasLane, %lane, %lanes;
setp.eq.u32 %true, 0, 0;
setp.ne.u32 %false, 0, 0;
${wait}
${code}
ret;
}
`;
  return {
    sm75: module(75, ''),
    sm90: module(90, 'griddepcontrol.wait;\ngriddepcontrol.launch_dependents;'),
    lanesPerThread,
  };
}
