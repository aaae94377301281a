export { type ActionOutputs, argmax, EpsilonGreedy, type EpsilonGreedyOptions } from './actions.ts';
export { AdamW, type AdamWOptions, type ParameterGroup } from './adamw.ts';
export { type CountOutputs, countDead, countNonFinite, type DeadOptions } from './health.ts';
export type { BackwardPass, CustomLayer, ForwardPass, Parameter, Shape } from './layer.ts';
export {
  type Activation,
  type BuiltInLayer,
  causalFilter,
  type DenseOptions,
  dense,
  dropout,
  type Layer,
  type LayerNormOptions,
  type LayerOptions,
  layerNorm,
  residual,
  sequential,
} from './layers.ts';
export { type PerMember, perMember } from './members.ts';
export { Network, type NetworkOptions } from './network.ts';
export type { BindOptions, Pass } from './pass.ts';
export { loadPyTorchWeights, type PyTorchOptions, savePyTorchWeights } from './pytorch.ts';
export type { MemberSchedule, MemberValues, Ramp, Schedule } from './schedule.ts';
export type { Precision } from './step.ts';
export { type TargetOptions, TargetUpdate } from './target-update.ts';
export type { Trainable } from './trainable.ts';
export { Variable, type VariableOptions } from './variable.ts';
export { newest } from './views.ts';
