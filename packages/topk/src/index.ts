export {
  KWinners,
  type KWinnersBackward,
  type KWinnersForward,
  type KWinnersOptions,
} from './k-winners.ts';
export { type TopKOutputs, topk } from './topk.ts';
