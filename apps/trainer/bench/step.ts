import type { Device } from '@warpline/cuda-core';
import { survey, syntheticMarket } from '@warpline/order-book';
import type { Prepared, Workload } from '@warpline/testing/bench';
import { configSchema } from '../src/config/schema.ts';
import { loadSnapshots } from '../src/dataset/load.ts';
import { Agent } from '../src/train/agent.ts';
import { Fold } from '../src/train/fold.ts';
import { forecasterStep, policyStep, refillReplay } from '../src/train/step.ts';

/** An agent with default settings, on the planted market, ready for its first step. */
export async function defaultAgent(device: Device): Promise<Agent> {
  const config = configSchema.parse({});
  const found = await survey([syntheticMarket({ kind: 'planted', rows: config.data.syntheticRows })]);
  const snapshots = await loadSnapshots(device, found, config);
  const agent = new Agent(snapshots, await Fold.fit(snapshots, 0, config), config, config.seed);
  refillReplay(agent);
  return agent;
}

const CHECKED_STEPS = 50;

/** What a step should lower, as the last one left it. */
type Shortfall = (agent: Agent) => Promise<number>;

const directionLoss: Shortfall = async ({ metrics }) => (await metrics.of('direction').read())[0];

const moneyLost: Shortfall = async ({ actor }) =>
  (await actor.transitions.reward.read()).reduce((total, reward) => total - reward, 0);

async function prepare(
  device: Device,
  step: (agent: Agent) => void,
  shortfall: Shortfall,
): Promise<Prepared> {
  const agent = await defaultAgent(device);
  return {
    run: () => step(agent),
    async check(): Promise<void> {
      using graph = device.capture(() => step(agent));
      graph.launch();
      const first = await shortfall(agent);
      graph.launch(CHECKED_STEPS);
      const last = await shortfall(agent);
      if (!(last < first))
        throw new Error(`It did not learn: ${shortfall.name} went from ${first} to ${last}`);
    },
  };
}

/** The trainer's steps, with every default. */
export const workloads: Workload[] = [
  {
    id: 'trainer/step',
    title: 'trainer: the whole default step',
    prepare: (device) => prepare(device, forecasterStep, directionLoss),
  },
  {
    id: 'trainer/policy-step',
    title: 'trainer: a policy step, with the forecaster frozen',
    prepare: (device) => prepare(device, policyStep, moneyLost),
  },
];
