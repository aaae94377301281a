import { Resource, type Tensor } from '@warpline/cuda-core';
import { argmax, type Pass } from '@warpline/nn';
import { DataSet, WindowReader } from '@warpline/sampler';
import type { Config } from '../config/schema.ts';
import { FEATURES, type Snapshots, TERM } from '../dataset/snapshots.ts';
import { observeAll } from '../native.ts';
import { bindForecastState, forecastStateOf } from './forecast-state.ts';
import { POSITIONS, stateWidth } from './networks.ts';
import { PASS_ROWS } from './predictor.ts';
import type { Weights } from './weights.ts';

/** What a policy would do at some rows: given a row's index among them and the position held, the next position. */
export type PolicyActions = (index: number, held: number) => number;

/** Asks a policy what it would do at any rows, from each position that it might hold there. */
export class PolicyRunner extends Resource {
  readonly #horizons: number;
  readonly #reader: WindowReader;
  readonly #anchors: Tensor<'i32'>;
  readonly #features: Tensor<'f32'>;
  readonly #terms: Tensor<'f32'>;
  readonly #states: Tensor<'f32'>;
  readonly #actions: Tensor<'i32'>;
  readonly #forecast: Pass;
  readonly #values: Pass;

  constructor(
    { device, survey, columns, horizons }: Snapshots,
    { scaling, forecaster, policy }: Pick<Weights, 'scaling' | 'forecaster' | 'policy'>,
    settings: Pick<Config, 'forecaster' | 'horizons'>,
  ) {
    super();
    const length = Math.min(settings.forecaster.window, survey.snapshots);
    const rows = Math.ceil(PASS_ROWS / Math.max(length, 8));
    const { features, terms } = columns;
    const data: DataSet = this.own(
      new DataSet(device, { lengths: [survey.snapshots], fields: { features, terms } }),
    );
    this.#horizons = horizons.length;
    this.#reader = this.own(
      new WindowReader(data, { length, nextOffset: 0, scaling: { features: scaling } }),
    );
    this.#anchors = this.own(device.tensor('i32', [rows]));
    this.#features = this.own(device.tensor('f32', [rows, length, FEATURES]));
    this.#terms = this.own(device.tensor('f32', [rows, terms.shape[1]]));
    this.#states = this.own(device.tensor('f32', [rows * POSITIONS, stateWidth(settings)]));
    this.#actions = this.own(device.tensor('i32', [rows * POSITIONS]));
    this.#forecast = this.own(bindForecastState(forecaster, this.#features));
    this.#values = this.own(policy.bind(this.#states, { training: false }));
  }

  /** The greedy choices at rows that each have a whole window behind them. */
  async decide(rows: Int32Array): Promise<PolicyActions> {
    const actions = new Int8Array(rows.length * POSITIONS);
    for (let first = 0; first < rows.length; first += this.#anchors.size) {
      const group = rows.subarray(first, first + this.#anchors.size);
      const chosen = await this.#forward(group);
      actions.set(chosen.subarray(0, group.length * POSITIONS), first * POSITIONS);
    }
    return (index, held) => actions[index * POSITIONS + held + 1] - 1;
  }

  #forward(rows: Int32Array): Promise<Int32Array> {
    const anchors = new Int32Array(this.#anchors.size);
    anchors.set(rows.map((row) => row - this.#reader.length + 1));
    this.#anchors.write(anchors);
    const terms = this.#terms;
    this.#reader.gather({ anchors: this.#anchors, window: { features: this.#features }, newest: { terms } });
    this.#forecast.forward();
    const quoted = terms.columns(TERM.quoted, TERM.quoted + 1);
    observeAll({
      forecast: { ...forecastStateOf(this.#forecast, this.#horizons), quoted },
      states: this.#states,
    });
    this.#values.forward();
    argmax(this.#values.output, this.#actions);
    return this.#actions.read();
  }
}
