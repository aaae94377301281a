import type { HorizonScore } from '../../evaluate/results.ts';
import { decimal, interval } from '../../format.ts';
import { badge, type Content, html, type Markup } from './markup.ts';

/** What a horizon's figures come to, in a word or two. */
export function signalBadge({ signal, tooShort, unconfirmed }: HorizonScore): Markup {
  if (tooShort) return badge('too short to tell', false);
  if (unconfirmed) return badge('unconfirmed', false);
  return badge(signal ? 'signal' : 'no signal', signal);
}

/** Draws an AUC, its interval and the baseline against chance, on a scale that fits all of `peers`. */
export function aucScale(score: HorizonScore, peers: readonly HorizonScore[]): Content {
  if (score.auc === null) return false;
  const all = peers.flatMap((peer) => [
    peer.auc ?? 0.5,
    peer.baselineAuc ?? 0.5,
    ...(peer.aucInterval ?? []),
  ]);
  const [low, high] = [Math.min(0.5, ...all) - 0.02, Math.max(0.58, ...all) + 0.02];
  const x = (auc: number): string => `${((100 * (auc - low)) / (high - low)).toFixed(1)}%`;
  const [from, to] = score.aucInterval ?? [score.auc, score.auc];
  const words = `AUC ${decimal(score.auc)}, interval ${interval(score.aucInterval)}, logistic ${decimal(score.baselineAuc)}`;
  return html`<svg class="scale" height="24" role="img" aria-label="${words}">
    <line class="track" x1="0" x2="100%" y1="12" y2="12"/>
    <line class="chance" x1="${x(0.5)}" x2="${x(0.5)}" y1="3" y2="21"/>
    <line class="range" x1="${x(from)}" x2="${x(to)}" y1="12" y2="12"/>
    ${score.baselineAuc !== null && html`<circle class="baseline" cx="${x(score.baselineAuc)}" cy="12" r="4"/>`}
    <circle class="estimate" cx="${x(score.auc)}" cy="12" r="4.5"/>
  </svg>`;
}

/** What the marks on those scales mean. */
export const SCALE_KEY = html`<p class="key">
  <span><i class="estimate"></i>forecaster</span>
  <span><i class="range"></i>95% interval</span>
  <span><i class="baseline"></i>logistic regression on the same features</span>
  <span><i class="chance"></i>chance, 0.5</span>
</p>`;
