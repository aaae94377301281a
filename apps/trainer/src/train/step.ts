// One training step of each phase. These only enqueue work, so each is captured once and launched as one graph.
import type { Agent } from './agent.ts';

/** The forecaster and the policy both learn. The forecaster's work takes longest, and the policy's runs beside it. */
export function forecasterStep(agent: Agent): void {
  const { device, windows, forecaster, actor, learner, metrics } = agent;

  // First the forecaster computes its losses on new windows, and the policy its gradient on replayed transitions. With
  // the draw inside the fork, a step takes a quarter longer on an H200.
  windows.draw();
  device.fork(
    () => forecaster.forward(),
    () => learner.computeGradient(),
  );

  // Then the forecaster is updated, while the policy acts on the forecasts, is updated, and stores what it did.
  device.fork(
    () => {
      forecaster.backward();
      forecaster.update();
    },
    () => {
      actor.act(forecaster.forecasts, windows.mirrors);
      device.fork(
        () => {
          forecaster.checkOutputs();
          metrics.record();
          learner.update();
        },
        () => learner.store(actor.transitions),
      );
    },
  );
}

/** The forecaster is frozen, and the policy learns alone. */
export function policyStep(agent: Agent): void {
  const { device, actor, learner, metrics } = agent;
  device.fork(
    () => actOnFrozenForecasts(agent),
    () => learner.computeGradient(),
  );
  device.fork(
    () => learner.store(actor.transitions),
    () => learner.update(),
    () => metrics.record(),
  );
}

/** Starts a phase. A step learns before it stores, so the replay buffer must begin with one batch of transitions. */
export function refillReplay(agent: Agent): void {
  agent.learner.replay.clear();
  actOnFrozenForecasts(agent);
  agent.learner.replay.add(agent.actor.transitions);
}

function actOnFrozenForecasts({ windows, frozen, actor }: Agent): void {
  windows.drawUnlabelled();
  frozen.pass.forward();
  actor.act(frozen.forecasts);
}
