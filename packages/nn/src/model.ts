import type { DropoutState } from './dropout.ts';
import type { LayerGraph } from './layer-graph.ts';
import type { Precision } from './step.ts';
import type { FlatWeights } from './weights.ts';

/** What a pass needs of its network. */
export interface Model {
  readonly layerGraph: LayerGraph;
  readonly weights: FlatWeights;
  readonly gradients: FlatWeights;
  readonly dropout?: DropoutState;
  readonly members?: number;
  readonly precision: Precision;
}
