import type { Device } from '@warpline/cuda-core';
import { survey, syntheticMarket } from '@warpline/order-book';
import type { Prepared, Workload } from '@warpline/testing/bench';
import { configSchema } from '../src/config/schema.ts';
import { loadSnapshots } from '../src/data/load.ts';
import { Agent } from '../src/model/agent.ts';
import { RING_STEPS } from '../src/model/gauges.ts';
import { Fold } from '../src/run/fold.ts';
import { forecasterStep, policyStep, refillReplay } from '../src/step.ts';

/** An agent with default settings, on the planted market, ready for its first step. */
export async function defaultAgent(device: Device): Promise<Agent> {
  const config = configSchema.parse({});
  const found = await survey([syntheticMarket({ kind: 'planted', rows: config.data.syntheticRows })]);
  const snapshots = await loadSnapshots(device, found, config);
  const agent = new Agent(snapshots, await Fold.fit(snapshots, 0), config.seed);
  refillReplay(agent);
  return agent;
}

/** The check is that a step learns: the loss that it lowers must fall. */
async function prepare(
  device: Device,
  step: (agent: Agent) => void,
  loss: 'direction' | 'tdLoss',
): Promise<Prepared> {
  const agent = await defaultAgent(device);
  return {
    run: () => step(agent),
    async check(): Promise<void> {
      using graph = device.capture(() => step(agent));
      graph.launch(RING_STEPS);
      const readings = await agent.gauges.drain(RING_STEPS);
      const [first, last] = [readings[0][loss], readings[RING_STEPS - 1][loss]];
      if (!(last < first)) throw new Error(`${loss} went from ${first} to ${last} in ${RING_STEPS} steps`);
    },
  };
}

/** The trainer's steps, with every default. */
export const workloads: Workload[] = [
  {
    id: 'trainer/step',
    title: 'trainer: the whole default step',
    target: 125,
    prepare: (device) => prepare(device, forecasterStep, 'direction'),
  },
  {
    id: 'trainer/policy-step',
    title: 'trainer: a policy step, with the forecaster frozen',
    prepare: (device) => prepare(device, policyStep, 'tdLoss'),
  },
];
