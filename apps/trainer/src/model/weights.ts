import { combineState, type Device, Resource, type Stateful, type Tensor } from '@warpline/cuda-core';
import type { Network } from '@warpline/nn';
import type { Scaling } from '@warpline/sampler';
import { KWinners } from '@warpline/topk';
import { featureCount } from '../features/selection.ts';
import { createBaseline, createForecaster, createPolicy, type ModelSettings } from './networks.ts';

/** All that a model has learned, and so all the tensors of its file. */
export class Weights extends Resource implements Stateful {
  readonly scaling: Scaling;
  readonly forecaster: Network;
  readonly policy: Network;
  readonly baseline: Network;

  /** The weights that a seed starts from. */
  constructor(device: Device, settings: ModelSettings, seed: number) {
    super();
    const { hidden, winners: k, boostStrength, boostPeriod } = settings.forecaster;
    const boosting = { boostStrength, period: boostPeriod, trackDuty: boostStrength > 0 };
    const winners = this.own(new KWinners(device, { units: hidden, k, ...boosting }));
    this.scaling = {
      shift: this.own(device.tensor('f32', [featureCount(settings)])),
      scale: this.own(device.tensor('f32', [featureCount(settings)])),
      clip: settings.features.clip,
    };
    this.forecaster = this.own(createForecaster(device, settings, winners, seed));
    this.policy = this.own(createPolicy(device, settings, seed));
    this.baseline = this.own(createBaseline(device, settings));
  }

  /** Equal for equal scalings. A fold's trials share theirs, unless different versions trained them. */
  scalingKey(): string {
    return `${this.scaling.shift.readSync()} ${this.scaling.scale.readSync()}`;
  }

  state(): Record<string, Tensor> {
    const { scaling, forecaster, policy, baseline } = this;
    return combineState({ shift: scaling.shift, scale: scaling.scale, forecaster, policy, baseline }).state();
  }
}
