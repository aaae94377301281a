// The CUDA back end: writes a program as a module of PTX, which the driver compiles.
import { BLOCK_LANES, faultCode, type Ptx } from '../addon.ts';
import { bytesOf, flatten, instructionsOf, type Load, type Program } from '../ir/ir.ts';
import { expand } from '../ir/lower.ts';
import { extremeOfFloats } from '../ir/ptx-rules.ts';
import { chooseRoutines, type Routine } from '../ir/routines.ts';
import { PtxFunction } from './ptx-function.ts';
import { EXTENT, numberOffset } from './ptx-parameters.ts';
import { raiseFault } from './ptx-protocols.ts';
import { isFixedAccess, type KernelInfo, PtxWriter } from './ptx-writer.ts';

/** How threads get their rows. */
export type Schedule = keyof typeof SCHEDULES;

// A thread starts several rows at once, so that about `bytes` of loads are on their way, which a GPU needs to
// hide the latency of its memory. The fewer threads there are, the more each must ask for.
const SCHEDULES = {
  /** A thread is a lane with one row. */
  single: { hasSteps: false, bytes: 0, maxRows: 1, maxInstructions: 0 },
  /** Each lane has one row, and there are so many that a thread takes several lanes. */
  manyLanes: { hasSteps: false, bytes: 32, maxRows: 8, maxInstructions: 700 },
  /** Each lane loops over its steps. */
  steps: { hasSteps: true, bytes: 128, maxRows: 16, maxInstructions: 700 },
  /** The same, for a few lanes with many steps. */
  longSteps: { hasSteps: true, bytes: 384, maxRows: 32, maxInstructions: 1500 },
};

/** What the back end must know of the launches that will run a program. */
export interface Layout {
  readonly bindings: number;
  readonly numbers: number;
  readonly schedule: Schedule;
}

// A spare thread has no steps, and a lane has one fewer than the others if the rows run out before its last.
const COUNT_STEPS = `
.reg .b32 %laneRow, %lastRow, %laneSteps, %firstStep;
.reg .pred %isShort, %isSpare;
mad.lo.s32 %laneRow, %lane, %rowsPerLane, %firstRow;
sub.s32 %laneSteps, %steps, 1;
mad.lo.s32 %lastRow, %laneSteps, %rowsPerStep, %laneRow;
setp.ge.u32 %isShort, %lastRow, %rows;
selp.b32 %laneSteps, %laneSteps, %steps, %isShort;
setp.ge.u32 %isSpare, %lane, %lanes;
setp.eq.or.u32 %isSpare, %steps, 0, %isSpare;
selp.b32 %laneSteps, 0, %laneSteps, %isSpare;
mov.u32 %firstStep, 0;`;

/** A row whose first loads have been issued. */
interface StartedRow {
  readonly writer: PtxWriter;
  readonly row: string;
  readonly exists: string;
}

/**
 * Writes the kernel. To keep more loads in flight, a thread starts several rows before it finishes the first.
 */
class KernelWriter {
  readonly out = new PtxFunction('row_function');
  readonly unroll: number;
  /** The loads that every row makes from fixed places, which can be issued before anything else. */
  readonly #earlyLoads: Load[];

  constructor(
    private readonly program: Program,
    private readonly layout: Layout & KernelInfo,
  ) {
    this.#earlyLoads = program.body.filter(
      (each): each is Load => each.kind === 'load' && isFixedAccess(each),
    );
    const bytes = this.#earlyLoads.reduce((total, { memory }) => total + bytesOf(memory.element), 0);
    const limits = SCHEDULES[layout.schedule];
    const wanted = Math.min(
      limits.bytes / Math.max(bytes, 1),
      limits.maxInstructions / (flatten(program.body).length + 1),
      limits.maxRows,
    );
    this.unroll = 2 ** Math.max(0, Math.floor(Math.log2(wanted)));
  }

  write(): void {
    const { out, program, layout } = this;
    const writer = new PtxWriter(out, layout);
    const startRows = (): StartedRow[] => Array.from({ length: this.unroll }, (_, copy) => this.#start(copy));
    if (SCHEDULES[layout.schedule].hasSteps) {
      const goesOn = out.register('bool');
      writer.block(program.prologue);
      out.line(`${COUNT_STEPS}\nnextSteps:`);
      for (const row of startRows()) this.#finish(row);
      out.line(`add.u32 %firstStep, %firstStep, ${this.unroll};`);
      out.line(`setp.lt.u32 ${goesOn}, %firstStep, %laneSteps;`);
      out.line(`@${goesOn} bra nextSteps;`);
    } else {
      // The rows' loads go first, so that they need not wait for the prologue's.
      const rows = startRows();
      writer.block(program.prologue);
      for (const row of rows) this.#finish(row);
    }
    writer.block(program.epilogue);
  }

  #start(copy: number): StartedRow {
    const { out, layout } = this;
    const [step, row, exists] = [out.register('i32'), out.register('i32'), out.register('bool')];
    const [laneOffset, stepOffset] = SCHEDULES[layout.schedule].hasSteps
      ? [0, copy]
      : [copy * BLOCK_LANES, 0];
    if (SCHEDULES[layout.schedule].hasSteps) {
      out.line(`add.u32 ${step}, %firstStep, ${stepOffset};`);
      out.line(`mad.lo.s32 ${row}, ${step}, %rowsPerStep, %laneRow;`);
      out.line(`setp.lt.u32 ${exists}, ${step}, %laneSteps;`);
    } else {
      out.line(`add.u32 ${row}, %lane, ${laneOffset};`);
      out.line(`setp.lt.u32 ${exists}, ${row}, %rows;`);
    }
    const writer = new PtxWriter(out, layout, { step, row, laneOffset, stepOffset });
    writer.block(this.#earlyLoads, `@${exists} `);
    return { writer, row, exists };
  }

  #finish({ writer, row, exists }: StartedRow): void {
    const { out } = this;
    const [early, end, raise] = [new Set<unknown>(this.#earlyLoads), out.label(), out.label()];
    out.line(`@!${exists} bra ${end};`);
    writer.block(this.program.body.filter((instruction) => !early.has(instruction)));
    if (writer.causes.size > 0) {
      out.line(`bra ${end};`);
      for (const [cause, label] of writer.causes)
        out.line(`${label}: mov.u64 %key, ${faultCode(cause)}; bra ${raise};`);
      out.line(`${raise}: ${raiseFault(row)}`);
    }
    out.line(`${end}:`);
  }
}

function writeRoutine(name: string, { parameters, result, body }: Routine): string {
  const out = new PtxFunction(name);
  const [returned, ...given] = [result, ...parameters].map((variable, index) => {
    out.names.set(variable, `%parameter${index}`);
    return `.reg .${variable.type} %parameter${index}`;
  });
  new PtxWriter(out, { bindings: 0, routines: new Map() }).block(body);
  return out.define(`.func (${returned}) ${name}(${given.join(', ')})`, '.reg .b32 %zero; mov.u32 %zero, 0;');
}

/** Sets the registers that all of a kernel's code may use. The assembler cannot tell that %zero is 0. */
const preamble = (lanesPerThread: number): string => `
.reg .b32 %thread, %member, %lane, %blockLanes, %zero, ${EXTENT.map((name) => `%${name}`).join(', ')};
.reg .b64 %key;
.reg .pred %true, %false;
${EXTENT.map((name, index) => `ld.param.u32 %${name}, [launch+${4 * index}];`).join('\n')}
mov.u32 %thread, %tid.x;
mov.u32 %member, %ctaid.y;
mov.u32 %lane, %ctaid.x;
mov.u32 %blockLanes, ${lanesPerThread > 1 ? BLOCK_LANES * lanesPerThread : '%ntid.x'};
mad.lo.s32 %lane, %lane, %blockLanes, %thread;
shr.u32 %zero, %lanes, 31;
setp.eq.u32 %true, 0, 0;
setp.ne.u32 %false, 0, 0;
`;

const CACHE_LINE_BYTES = 64;

/**
 * Waits for the kernels before this one, then lets the next one be scheduled while this one runs. The first read of
 * each cache line of the parameter is slow, so it is made before the wait, and used so that it is not removed.
 */
function followEarlierKernels(parameterBytes: number): string {
  const offsets = Array.from({ length: Math.ceil(parameterBytes / CACHE_LINE_BYTES) + 1 }, (_, line) =>
    Math.min(line * CACHE_LINE_BYTES, parameterBytes - 4),
  );
  return `{
  .reg .b32 word, mixed; .reg .pred pauses;
  mov.u32 mixed, 0;
  ${offsets.map((offset) => `ld.param.u32 word, [launch+${offset}]; xor.b32 mixed, mixed, word;`).join('\n  ')}
  setp.eq.u32 pauses, mixed, 0x9e3779b9;
  @pauses nanosleep.u32 0;
}
griddepcontrol.wait;
griddepcontrol.launch_dependents;`;
}

/** Before sm_80, a minimum or maximum ignores a NaN operand, so one must be looked for. */
const withoutNaNModifiers = (code: string): string =>
  code.replace(/(min|max)\.NaN\.f32 (.*), (.*), (.*);/g, (_, mnemonic, ...operands) =>
    extremeOfFloats(mnemonic, 'f32', operands.slice(0, 3)),
  );

export function toPtx(program: Program, layout: Layout): Ptx {
  const routines = chooseRoutines(program);
  const kernel = new KernelWriter(expand(program, routines), { ...layout, routines });
  kernel.write();
  const instructions = instructionsOf(program);
  const lanesPerThread = layout.schedule === 'manyLanes' ? kernel.unroll : 1;
  const functions = [...routines].map(([name, routine]) => writeRoutine(name, routine)).join('');
  const parameterBytes = numberOffset(layout.bindings, layout.numbers);
  const parameter = `.param .align 8 .b8 launch[${parameterBytes}]`;
  const header = `.visible .entry ${kernel.out.name}(${parameter}) .maxntid ${BLOCK_LANES}, 1, 1`;
  const module = (target: string, wait: string): string =>
    `.version 7.8\n.target ${target}\n.address_size 64\n${functions}${kernel.out.define(header, preamble(lanesPerThread) + wait)}`;
  return {
    sm75: withoutNaNModifiers(module('sm_75', '')),
    sm90: module('sm_90', followEarlierKernels(parameterBytes)),
    lanesPerThread,
    needsWholeBlocks: lanesPerThread > 1 || instructions.some(({ kind }) => kind === 'blockSum'),
    isScattered: instructions.some(
      (each) =>
        'memory' in each && each.memory.space === 'buffer' && each.memory.laneStride >= CACHE_LINE_BYTES,
    ),
  };
}
