import { copy, type Device, type Graph, Resource, type Tensor } from '@warpline/cuda-core';
import { rowwise } from '@warpline/kernel';
import { argmax, type Pass } from '@warpline/nn';
import type { Config } from '../config/schema.ts';
import { TERM } from '../dataset/fills.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { cached } from '../kernel-cache.ts';
import { bindForecastState, forecastStateOf } from './forecast-state.ts';
import { POSITIONS, stateWidth } from './networks.ts';
import { startStates, stateTail } from './policy-state.ts';
import { passRows } from './predictor.ts';
import type { Weights } from './weights.ts';
import { WindowGatherer } from './window-gatherer.ts';

const observeHolding = rowwise(
  ({
    carried,
    logits,
    terms,
    position,
  }: Record<'carried' | 'logits' | 'terms', number[]> & { position: number }) => {
    return { rest: [...carried, ...stateTail(logits, terms[TERM.quoted], position)] };
  },
  cached('observeHolding'),
);

/** The most decisions in one pass. */
export function passDecisions(device: Pick<Device, 'kind'>, forecaster: Config['forecaster']): number {
  return Math.ceil(passRows(device, forecaster) / Math.max(forecaster.window, 8));
}

/** What a policy would do at some rows: given a row's index among them and the position held, the next position. */
export type PolicyActions = (index: number, held: number) => number;

/** The policy that never trades. */
export const STAY_FLAT: PolicyActions = () => 0;

/** Some rows to decide at, and the actions that were chosen there. Both are on the device, and padded to whole passes. */
export class DecisionPlan extends Resource {
  /** The first row of each decision's window. */
  readonly anchors: Tensor<'i32'>;
  /** For each decision, the action from each position. */
  readonly actions: Tensor<'i32'>;

  constructor({ features, length }: WindowGatherer, rows: Int32Array) {
    super();
    const { device, shape } = features;
    const anchors = new Int32Array(Math.ceil(rows.length / shape[0]) * shape[0]);
    for (let at = 0; at < rows.length; at++) anchors[at] = rows[at] - length + 1;
    this.anchors = this.own(device.from(anchors));
    this.actions = this.own(device.tensor('i32', [anchors.length * POSITIONS]));
  }

  /** The choices that were last enqueued. */
  async read(): Promise<PolicyActions> {
    const actions = await this.actions.read();
    return (index, held) => actions[index * POSITIONS + held + 1] - 1;
  }
}

/** Asks a policy what it would do at any rows, from each position that it might hold there. */
export class PolicyRunner extends Resource {
  readonly #horizons: number;
  readonly #windows: WindowGatherer;
  readonly #states: Tensor<'f32'>;
  readonly #forecast: Pass;
  readonly #values: Pass;
  /** One pass as a graph, on a plan of its own. */
  #recorded: { plan: DecisionPlan; graph: Graph } | undefined;

  constructor(
    snapshots: Snapshots,
    { scaling, forecaster, policy }: Pick<Weights, 'scaling' | 'forecaster' | 'policy'>,
    settings: Pick<Config, 'forecaster' | 'horizons' | 'policy'>,
    /** The rows among which it will decide. If they are few, its pass is made no larger than they need. */
    spanned: number = snapshots.survey.snapshots,
  ) {
    super();
    const { device, horizons } = snapshots;
    const { window } = settings.forecaster;
    const rows = Math.min(
      passDecisions(device, settings.forecaster),
      Math.ceil(1 + spanned / settings.policy.interval),
    );
    this.#horizons = horizons.length;
    this.#windows = this.own(new WindowGatherer(snapshots, scaling, rows, window));
    this.#states = this.own(device.tensor('f32', [rows * POSITIONS, stateWidth(settings)]));
    this.#forecast = this.own(bindForecastState(forecaster, this.#windows.features));
    this.#values = this.own(policy.bind(this.#states, { training: false }));
  }

  /** Prepares to decide at rows that each have a whole window behind them, any number of times. */
  plan(rows: Int32Array): DecisionPlan {
    return new DecisionPlan(this.#windows, rows);
  }

  /** Enqueues a plan's greedy choices. */
  choose({ anchors, actions }: DecisionPlan): void {
    const [atOnce] = this.#windows.features.shape;
    for (let from = 0, to = atOnce; from < anchors.size; from = to, to += atOnce)
      this.#forward(anchors.rows(from, to), actions.rows(from * POSITIONS, to * POSITIONS));
  }

  /** The greedy choices at some rows, on the host. */
  async decide(rows: Int32Array): Promise<PolicyActions> {
    using plan = this.plan(rows);
    if (plan.anchors.size > 2 * this.#windows.features.shape[0]) this.#chooseByGraph(plan);
    else this.choose(plan);
    return await plan.read();
  }

  /** As `choose`, with three calls for each pass. A GPU finishes a pass sooner than the host can make them all. */
  #chooseByGraph({ anchors, actions }: DecisionPlan): void {
    if (!this.#recorded) {
      const plan = this.own(this.plan(Int32Array.of(this.#windows.length - 1)));
      this.#recorded = { plan, graph: this.own(anchors.device.capture(() => this.choose(plan))) };
    }
    const { plan, graph } = this.#recorded;
    const atOnce = plan.anchors.size;
    for (let from = 0; from < anchors.size; from += atOnce) {
      copy(anchors.rows(from, from + atOnce), plan.anchors);
      graph.launch();
      copy(plan.actions, actions.rows(from * POSITIONS, (from + atOnce) * POSITIONS));
    }
  }

  #forward(anchors: Tensor<'i32'>, actions: Tensor<'i32'>): void {
    const { terms } = this.#windows;
    this.#windows.gather(anchors);
    this.#forecast.forward();
    const forecast = forecastStateOf(this.#forecast, this.#horizons);
    // A row's three states lie side by side.
    const [, width] = this.#states.shape;
    const states = this.#states.reshape([terms.shape[0], POSITIONS * width]);
    for (let position = 0; position < POSITIONS; position++) {
      const { carried, rest } = startStates(
        forecast,
        states.columns(position * width, (position + 1) * width),
      );
      observeHolding({ carried, logits: forecast.logits, terms, position }, { rest });
    }
    this.#values.forward();
    argmax(this.#values.output, actions);
  }
}
