import { isDeepStrictEqual } from 'node:util';
import { ArgumentError, expectBoolean, refuse, sizeOf, type Tensor } from '@warpline/cuda-core';
import type { InputType, NumberType, TensorType } from './compiler/signature.ts';
import { MAX_STATE_ELEMENTS } from './limits.ts';
import { rowIndex, timeIndex } from './markers.ts';
import { Arguments, hasRows, isSameMemory } from './runtime/arguments.ts';
import { Call } from './runtime/call.ts';
import { type Axis, scanGeometry } from './runtime/geometry.ts';
import { Kernel } from './runtime/kernel.ts';
import type { AnyRow, CallOptions, Draws, Inputs, KernelOptions, MemberOptions, Tensors } from './types.ts';

/** How `scan` reads its function, and which way it runs. */
export interface ScanOptions extends KernelOptions, MemberOptions {
  /**
   * What the leading axes of the inputs and outputs are. By default `['time', 'rows']`. Each row is a
   * sequence.
   */
  readonly axes?: readonly ['time', 'rows'] | readonly ['rows', 'time'] | readonly ['time'];
  /** Runs from the last time to the first. */
  readonly reverse?: boolean;
}

/** The options of one call of a scan. */
export interface ScanCallOptions<State> extends CallOptions {
  /**
   * The first state. A tensor has one row for each sequence, and is overwritten with the last state, so the
   * next call goes on from there. A number starts every sequence afresh.
   */
  readonly state: { readonly [Name in keyof State]: Tensor | number };
}

/** What `scan` returns. It only enqueues work, so it can be captured. */
export type Scan<State, Row, Result> = (
  inputs: Inputs<Row>,
  outputs: Tensors<Omit<Result, 'state'>>,
  options: ScanCallOptions<State>,
) => void;

const LAYOUTS: readonly Axis[][] = [['time', 'rows'], ['rows', 'time'], ['time']];

/**
 * Makes a kernel of a function from a state and one step's inputs to the next `state` and that step's
 * outputs.
 */
export function scan<State extends AnyRow, Row extends AnyRow, Result extends { state: NoInfer<State> }>(
  step: (state: State, row: Row, random: Draws) => Result,
  options: ScanOptions = {},
): Scan<State, Row, Result> {
  const kernel = new Kernel('scan', step, options, ['axes', 'reverse', 'members']);
  const { axes: givenAxes = ['time', 'rows'], reverse = false } = options;
  const axes =
    LAYOUTS.find((layout) => isDeepStrictEqual(layout, givenAxes)) ??
    refuse('scan: axes', "['time', 'rows'], ['rows', 'time'] or ['time']", givenAxes);
  expectBoolean('scan: reverse', reverse);

  return function run(inputs, givenOutputs, callOptions) {
    const args = new Arguments(kernel, inputs);
    const outputs = args.outputs('outputs', givenOutputs);
    const random = args.random(callOptions, ['state']);
    const state = args
      .fields('state', callOptions.state)
      .map(
        ([name, value]) =>
          [name, typeof value === 'number' ? value : args.output(`state.${name}`, value)] as const,
      );
    const leading = args.leadingAxes(axes.length, outputs);
    const call = new Call(kernel, args, scanGeometry(axes, leading, reverse), args.float(kernel, state));
    const indices = new Map<symbol, InputType>([
      [rowIndex, { kind: 'index', source: 'lane' }],
      [
        timeIndex,
        {
          kind: 'index',
          source: 'step',
          downFrom: reverse ? call.number(leading[axes.indexOf('time')] - 1, 'i32') : undefined,
        },
      ],
    ]);
    call.run({
      inputs: args.bindInputs(call, indices),
      outputs: outputs.map(([name, tensor]) => [name, call.rows(`outputs.${name}`, tensor, 'output')]),
      state: state.map(([name, value]) => [
        name,
        bindState(call, args, `state.${name}`, value, leading[axes.indexOf('rows')]),
      ]),
      random: call.drawFrom(random),
    });
  };
}

function bindState(
  call: Call,
  { label, inputs }: Arguments,
  path: string,
  state: Tensor | number,
  rows?: number,
): TensorType | NumberType {
  if (typeof state === 'number') return call.number(state);
  if (rows !== undefined && state.shape[0] !== rows)
    refuse(`${label}: ${path}`, `of ${rows} rows, one for each sequence`, state);
  const [name] = inputs.find(([, input]) => hasRows(input) && isSameMemory(input, state)) ?? [];
  if (name) throw new ArgumentError(`${label}: ${path} must not share memory with inputs.${name}`);
  const type = call.perLane(path, state, rows !== undefined);
  if (sizeOf(type.shape) > MAX_STATE_ELEMENTS)
    refuse(`${label}: ${path}`, `of at most ${MAX_STATE_ELEMENTS} elements for each sequence`, state);
  return type;
}
