import { copy, fill } from '@warpline/cuda-core';
import { describeDevices, expectClose, expectDistribution, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { findSpans } from '../src/dataset/spans.ts';
import { Backtest } from '../src/evaluate/backtest.ts';
import { PolicyRunner } from '../src/model/policy-runner.ts';
import { Predictor } from '../src/model/predictor.ts';
import { account } from '../src/stats/pnl.ts';
import { Agent } from '../src/train/agent.ts';
import { Fold } from '../src/train/fold.ts';
import { checkHealth } from '../src/train/health.ts';
import { forecasterStep, policyStep, refillReplay } from '../src/train/step.ts';
import { StepMetrics } from '../src/train/step-metrics.ts';
import {
  loadRows,
  mirroredRows,
  OPENING,
  plainSeries,
  smallSettings,
  untidyRows,
} from './support/markets.ts';
import { referenceFill, referenceWalk } from './support/reference.ts';
import { forecastsOf } from './support/trainer.ts';

const LATENCY = 30_000_000n;
const rows = [
  ...untidyRows({ seed: 1, rows: 900 }),
  ...untidyRows({ seed: 2, rows: 900, start: OPENING + 3_600_000_000_000n }),
];
// Sixteen hidden values, two logits and the quoted cost come before the position's flags.
const [LOGITS, QUOTED, FLAGS, WIDTH] = [16, 18, 19, 24];

const cut = (values, width) =>
  Array.from({ length: values.length / width }, (_, row) => [
    ...values.subarray(row * width, (row + 1) * width),
  ]);

describeDevices('the policy', (device) => {
  async function prepare(overrides = {}) {
    const config = smallSettings({ latency: 30, fee: 0.05, ...overrides });
    const snapshots = await loadRows(device, rows, config);
    const fold = await Fold.fit(snapshots, 0, config);
    const agent = new Agent(snapshots, fold, config, 1);
    refillReplay(agent);
    return { config, snapshots, agent };
  }

  const COSTS = [
    { fee: 0.05, size: 1 },
    { fee: '40bp', size: 512 },
  ];
  const feeOf = (fee, price) => (fee === 0.05 ? fee : 0.004 * Math.abs(price));

  test.each(COSTS)(
    'is paid the move on its new position, less the cost of changing it, with %j',
    async (costs) => {
      const { agent, snapshots } = await prepare({
        ...costs,
        forecaster: { batch: 600 },
        replay: { capacity: 1024 },
      });
      const { state, action, reward, next } = agent.actor.transitions;
      const positionsOf = async (states) =>
        cut(await states.read(), WIDTH).map((row) => row.indexOf(1, FLAGS) - FLAGS - 1);
      const [before, after, actions] = [
        await positionsOf(state),
        await positionsOf(next),
        await action.read(),
      ];
      const [gains, sigmas, fills] = await Promise.all(
        [agent.windows.terms.columns(0, 1), agent.windows.sigmas, agent.windows.fills].map((tensor) =>
          tensor.read(),
        ),
      );
      const books = (await plainSeries(snapshots.survey)).flatMap((series, index) =>
        series.map((book) => ({ ...book, ...snapshots.survey.series[index] })),
      );
      expect(fills.some((fill) => fill < 0)).toBe(true);

      expectDistribution(
        [-1, 0, 1].map((position) => before.filter((held) => held === position).length),
        [1, 1, 1],
      );
      const orders = before.map((held, row) => {
        const [lots, book] = [actions[row] - 1 - held, books[fills[row]]];
        const walk = lots !== 0 && book && referenceWalk(book, lots * costs.size);
        if (!walk?.holds) return { lots: 0, paid: 0, tooThin: Boolean(walk) };
        const fee = feeOf(costs.fee, book.referencePrice + walk.price * book.tick) / book.tick;
        return { lots, paid: Math.abs(lots) * (Math.abs(walk.price - book.mid) + fee) };
      });
      expect(orders.some(({ tooThin }) => tooThin)).toBe(costs.size > 1);
      expectSame(
        after,
        before.map((held, row) => held + orders[row].lots),
      );
      expectClose(
        await reward.read(),
        orders.map(({ paid }, row) => after[row] * gains[row] - paid / (sigmas[row] * Math.sqrt(5))),
        { absolute: 1e-5 },
      );
    },
  );

  test('learns from every other window as if the mirrored book were the data', async () => {
    const overrides = { forecaster: { batch: 200, dropout: 0, mirrorTraining: true }, size: 150 };
    const { agent, config } = await prepare(overrides);
    const settings = { ...config, forecaster: { ...config.forecaster, mirrorTraining: false } };
    const flipped = await loadRows(device, mirroredRows(rows), settings);
    const fold = await Fold.fit(flipped, 0, settings);
    for (const part of ['shift', 'scale']) copy(agent.chosen.scaling[part], fold.weights.scaling[part]);
    const other = new Agent(flipped, fold, settings, 1);
    refillReplay(other);

    const batchOf = async ({ windows, frozen, actor }) => {
      windows.draw();
      windows.side.compute();
      frozen.pass.forward();
      actor.act(frozen.forecasts, windows.mirrors);
      const { features, nextFeatures, labels, bins, side } = windows;
      const tensors = [
        features,
        nextFeatures,
        labels,
        bins,
        side.direction,
        side.size,
        ...Object.values(actor.transitions),
      ];
      return Promise.all(tensors.map(async (tensor) => cut(await tensor.read(), tensor.size / 200)));
    };
    const [own, expected] = [await batchOf(agent), await batchOf(other)];
    const windowsOf = (part, parity) => part.filter((_, window) => window % 2 === parity).flat();
    for (const [index, part] of own.entries()) {
      expectClose(windowsOf(part, 1), windowsOf(expected[index], 1), { absolute: 1e-5 });
      expect(windowsOf(part, 0)).not.toEqual(windowsOf(expected[index], 0));
    }
  });

  test('has a forecaster that also learns the moves at the side horizons', async () => {
    const { agent, snapshots } = await prepare({ labels: { sideHorizons: [1, 30] } });
    const { side } = agent.windows;
    agent.windows.draw();
    side.compute();
    const [series, anchors] = [await side.windows.series.read(), await side.windows.anchors.read()];
    const [books, sigmas] = [await plainSeries(snapshots.survey), await snapshots.columns.sigmas.read()];
    const moves = [...series].flatMap((own, window) =>
      Array.from({ length: 8 }, (_, lag) => anchors[window] + lag).flatMap((row) => {
        const sigma = sigmas[snapshots.survey.series[own].start + row];
        return [1, 30].map(
          (horizon) => (books[own][row + horizon].mid - books[own][row].mid) / sigma / Math.sqrt(horizon),
        );
      }),
    );
    expect(new Set(series).size).toBe(2);
    expectClose(await side.size.read(), moves.map(Math.asinh));
    expectSame(
      await side.direction.read(),
      moves.map((move) => (move === 0 ? Number.NaN : Number(move > 0))),
    );
  });

  test('has a forecaster that learns with a share of its features dropped', async () => {
    const drawn = async (dropout) => {
      const { windows } = (await prepare({ forecaster: { batch: 64, dropout }, features: { clip: 1e6 } }))
        .agent;
      windows.draw();
      return await windows.features.read();
    };
    const [all, some] = [await drawn(0), await drawn(0.25)];
    expectClose(
      some,
      all.map((value, at) => (some[at] === 0 ? 0 : value / 0.75)),
    );
    expect(some.filter(Boolean).length / all.filter(Boolean).length).toBeCloseTo(0.75, 1);
  });

  test('sees in training what it sees in a backtest, and the forecasts that are scored', async () => {
    const { config, snapshots, agent } = await prepare({ policy: { epsilon: 0 } });
    device.capture(() => forecasterStep(agent)).launch(20);
    agent.chosen.forecaster.copyFrom(agent.forecaster.averaged);
    refillReplay(agent);

    const { state, next, action } = agent.actor.transitions;
    const allTerms = cut(await snapshots.columns.terms.read(), 3).map(String);
    const drawn = cut(await agent.windows.terms.read(), 3).map((terms) => allTerms.indexOf(String(terms)));
    const { forecaster, scaling } = agent.chosen;
    using predictor = new Predictor(snapshots, forecaster, scaling, { ...config.forecaster, mirror: 0 });
    for (const [states, offset] of [
      [state, 0],
      [next, 5],
    ]) {
      const scores = await forecastsOf(
        predictor,
        snapshots,
        drawn.map((row) => ({ from: row + offset, to: row + offset + 1 })),
      );
      const logits = await states.columns(LOGITS, QUOTED).read();
      const probabilities = logits.map((logit) => 1 / (1 + Math.exp(-logit)));
      expectClose(
        probabilities,
        scores.flatMap((pair) => [...pair]),
        { absolute: 5e-3 },
      );
      const quoted = drawn.map((row) => Math.min(10, Number(allTerms[row + offset].split(',')[1])));
      expectSame(await states.columns(QUOTED, FLAGS).read(), quoted);
    }

    using runner = new PolicyRunner(snapshots, { scaling, forecaster, policy: agent.live.policy }, config);
    const choose = await runner.decide(Int32Array.from(drawn));
    const held = cut(await state.columns(FLAGS, FLAGS + 3).read(), 3).map((flags) => flags.indexOf(1) - 1);
    expectSame(
      await action.read(),
      held.map((position, index) => choose(index, position) + 1),
    );

    // A runner for few rows takes many passes, which come from a graph.
    using small = new PolicyRunner(snapshots, { scaling, forecaster, policy: agent.live.policy }, config, 20);
    const again = await small.decide(Int32Array.from(drawn));
    expectSame(
      await action.read(),
      held.map((position, index) => again(index, position) + 1),
    );
  });

  test('has a forecaster whose scores blend in the chance of a fall in the mirrored book', async () => {
    const { config, snapshots, agent } = await prepare({ forecaster: { mirror: 0.3 } });
    device.capture(() => forecasterStep(agent)).launch(20);
    const mirrored = await loadRows(device, mirroredRows(rows), config);
    const { averaged } = agent.forecaster;
    const scoreWith = async (mirror, data) => {
      using predictor = new Predictor(data, averaged, agent.chosen.scaling, { ...config.forecaster, mirror });
      return (await forecastsOf(predictor, data, [{ from: 50, to: 800 }]))[0];
    };
    const [rises, falls] = [await scoreWith(0, snapshots), await scoreWith(0, mirrored)];
    const expected = rises.map((rise, at) => 0.7 * rise + 0.3 * (1 - falls[at]));
    expectClose(await scoreWith(0.3, snapshots), expected, { absolute: 5e-4 });
    expect(rises.some((rise, at) => Math.abs(rise - expected[at]) > 0.02)).toBe(true);
  });

  test.each(COSTS)(
    "a backtest's result is the cash from trading through each fill's own book, with %j",
    async (costs) => {
      const { snapshots } = await prepare(costs);
      const { survey } = snapshots;
      const random = seeded(3);
      const wanted = Array.from({ length: survey.snapshots }, () => Math.floor(3 * random.uniform()) - 1);
      const backtest = await Backtest.open(
        snapshots,
        findSpans(snapshots, { from: 0n, to: survey.lastTime + 1n }),
        5,
      );
      const [decisions] = await backtest.run({ decide: async (at) => (index) => wanted[at[index]] });

      let cash = 0;
      let refused = 0;
      for (const [index, books] of (await plainSeries(survey)).entries()) {
        const { start, referencePrice, tick } = survey.series[index];
        let held = 0;
        const trade = (position, book, mustFill) => {
          const bought = (position - held) * costs.size;
          const walk = referenceWalk(book, bought);
          if (bought === 0 || !(walk.holds || mustFill)) return;
          const price = referencePrice + tick * walk.price;
          cash -= bought * price + Math.abs(bought) * feeOf(costs.fee, price);
          held = position;
        };
        for (let row = 50; books[row]?.time + LATENCY < books.at(-1).time; row += 5) {
          const { book, open } = referenceFill(books, row, LATENCY);
          if (open) trade(wanted[start + row], book);
          else refused++;
          if (row + 5 >= books.length) break;
        }
        trade(0, books.at(-1), true);
      }
      expect(refused).toBeGreaterThan(0);
      expect(account(decisions, costs).totals.net).toBeCloseTo(cash, 8);
    },
  );

  test('the health check measures the gap between the two best values, and counts those that are not finite', async () => {
    using metrics = new StepMetrics(device, 1, false);
    using hidden = device.tensor('f32', [3, 2]);
    const check = (...rows) => {
      using values = device.from(Float32Array.from(rows.flat()), [3, 3]);
      checkHealth(values, hidden, metrics, smallSettings().health);
      return ['qGap', 'nonFiniteValues'].map((name) => metrics.of(name).readSync()[0]);
    };
    expect(check([7, 1, 4], [0, -9, 6], [2, 2, -1])).toEqual([3, 0]);
    expect(check([7, Number.NaN, 4], [0, 1, 2], [-Infinity, 2, Infinity])[1]).toBe(3);
  });

  test('a collapse lowers health and starts the diversity boost, within one graph', async () => {
    const { agent } = await prepare({ health: { span: 10 }, policy: { learningRate: 1e-12 } });
    const { learner, metrics } = agent;
    using graph = device.capture(() => policyStep(agent));

    // The last step's stored priorities, over what its errors alone would give.
    async function boosts() {
      const [slots, errors] = [await learner.batch.indices.read(), await learner.tdErrors.read()];
      const priorities = await learner.replay.tree.priorities.read();
      return Array.from(slots, (slot, row) => priorities[slot] / (Math.abs(errors[row]) + 1e-3) ** 0.6);
    }

    graph.launch(3);
    expect((await metrics.read())(1).health).toBeCloseTo(1);
    expectClose(await boosts(), new Array(32).fill(1), { relative: 1e-4 });

    fill(agent.live.policy.weights, 0);
    graph.launch(5);
    const recent = await metrics.read();
    const readings = [4, 3, 2, 1, 0].map((ago) => recent(1, ago));
    expectClose(
      readings.map(({ health }) => health),
      [1, 2, 3, 4, 5].map((steps) => 0.9 ** steps),
    );
    expect(readings.at(-1)).toMatchObject({ deadUnits: 16, qGap: expect.closeTo(0) });
    const actions = [...(await learner.batch.fields.action.read())];
    const mean = actions.reduce((total, action) => total + action) / actions.length;
    const expected = actions.map((action) => 1 + 2 * (1 - 0.9 ** 5) * Math.abs(action - mean));
    expect(Math.max(...expected)).toBeGreaterThan(1.3);
    expectClose(await boosts(), expected, { relative: 1e-4 });
  });
});
