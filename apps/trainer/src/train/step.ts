// One training step of each phase. These only enqueue work, so each is captured once and launched as one graph.

import { forwardBoth } from '../model/forecast-state.ts';
import type { Agent } from './agent.ts';

/**
 * The forecaster and the policy both learn. The forecaster's work is the longest path, and the policy's
 * runs beside it. The numbers give an order in which the six parts would have the same result one by one.
 */
export function forecasterStep(agent: Agent): void {
  const { device, windows, forecaster, actor, learner, metrics } = agent;
  device.fork(
    () => {
      windows.draw(); // 1. Windows, their labels, and the windows one decision later.
      forecaster.forecast(); // 2. Both go through the forecaster. 3. Its losses...
    },
    () => learner.learn(), // 5. Replay by priority, from what earlier steps stored...
  );
  device.fork(
    () => {
      forecaster.backward(); // 3. ...and their gradient.
      forecaster.update(); // 6. Clip, AdamW, average.
    },
    () => {
      actor.act(forecaster); // 4. A decision in each window, and its reward.
      device.fork(
        () => {
          forecaster.inspect(); // 6. The step's figures go to the ring.
          metrics.record();
          learner.update(); // 6. Clip, AdamW, move the target.
        },
        () => learner.remember(actor.transitions), // 5. ...then new priorities, and new transitions.
      );
    },
  );
}

/** The forecaster is frozen, and the policy learns alone. */
export function policyStep(agent: Agent): void {
  const { device, windows, frozen, actor, learner, metrics } = agent;
  device.fork(
    () => {
      windows.drawUnlabelled();
      forwardBoth(frozen);
      actor.act(frozen);
    },
    () => learner.learn(),
  );
  device.fork(
    () => learner.remember(actor.transitions),
    () => learner.update(),
    () => metrics.record(),
  );
}

/** Opens a phase. A step learns before it stores, so the replay starts afresh with one batch of transitions. */
export function refillReplay(agent: Agent): void {
  const { windows, frozen, actor, learner } = agent;
  learner.replay.clear();
  windows.drawUnlabelled();
  forwardBoth(frozen);
  actor.act(frozen);
  learner.replay.add(actor.transitions);
}
