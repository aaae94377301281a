// Never run: `pnpm typecheck` fails unless each marked line is an error and no other is.
import type { Random, Tensor } from '@warpline/cuda-core';
import { rowIndex, rowLayer, rowLoss, rowwise, scan, whole } from '@warpline/kernel';
import { dense, sequential } from '@warpline/nn';

declare const tensor: Tensor<'f32'>;
declare const random: Random;

interface Body {
  state: number[];
  torque: number;
}

const swing = rowwise(({ state, torque }: Body, draws) => ({ state, reward: torque * draws.normal() }));
swing({ state: tensor, torque: 1 }, { reward: tensor }, { random });
swing({ state: whole(tensor), torque: rowIndex }, { state: tensor });
swing.backward({ state: tensor, torque: tensor }, { reward: tensor }, { torque: tensor });
// @ts-expect-error A misspelt input.
swing({ state: tensor, torqe: 1 }, {});
// @ts-expect-error A missing input.
swing({ state: tensor }, {});
// @ts-expect-error A number for an array.
swing({ state: 1, torque: 1 }, {});
// @ts-expect-error A misspelt output.
swing({ state: tensor, torque: 1 }, { state: tensor, rewards: tensor });
// @ts-expect-error A gradient by something that is no input.
swing.backward({ state: tensor, torque: 1 }, { reward: tensor }, { reward: tensor });

// Without a type for the inputs, the outputs are still checked.
const double = rowwise(({ x: [first] }) => ({ y: 2 * first }));
double({ x: tensor }, { y: tensor });
// @ts-expect-error A misspelt output.
double({ x: tensor }, { z: tensor });

const squared = rowLoss(({ error }: { error: number }) => error ** 2);
squared({ error: tensor }, { loss: tensor, gradients: { error: tensor } });
// @ts-expect-error A misspelt gradient.
squared({ error: tensor }, { gradients: { errors: tensor } });
// @ts-expect-error An object with no loss.
rowLoss(({ error }: { error: number }) => ({ cost: error }));
rowLoss(({ error }: { error: number }) => ({ loss: error ** 2, error }))(
  { error: tensor },
  { error: tensor },
);

const running = scan(({ sum }: { sum: number }, { x }: { x: number }) => ({
  state: { sum: sum + x },
  y: sum,
}));
running({ x: tensor }, { y: tensor }, { state: { sum: 0 } });
// @ts-expect-error A misspelt field of the first state.
running({ x: tensor }, { y: tensor }, { state: { total: 0 } });
// @ts-expect-error A misspelt field of the next state.
scan(({ sum }: { sum: number }) => ({ state: { total: sum } }));

const scale = ({ input, gain }: { input: number; gain: number }) => ({ output: input * gain });
sequential(dense(4), rowLayer(scale, { parameters: () => ({ gain: { shape: [] } }) }));
// @ts-expect-error A misspelt parameter.
rowLayer(scale, { parameters: () => ({ gian: { shape: [] } }) });
