import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { syntheticMarket, writeDbn } from '@warpline/order-book';
import { temporaryFolder } from '@warpline/testing';
import { LivePredictor } from '@warpline/trainer';
import { expect, test } from 'vitest';
import { CLI, RESTLESS_POLICY, smallConfig } from '../../apps/trainer/test/support/cli.ts';
import { follow, replay } from '../live-predictor.ts';

const warpline = (...args) =>
  execFileSync(process.execPath, [CLI, ...args, '--device', 'cpu'], { encoding: 'utf8', stdio: 'pipe' });

test("the orders of a replayed file are the changes of predict's position", async () => {
  const folder = temporaryFolder();
  const [run, file] = [join(folder, 'run'), join(folder, 'day.dbn')];
  await writeDbn(file, syntheticMarket({ kind: 'planted', rows: 4000 }));
  warpline(
    'train',
    file,
    '--config',
    smallConfig(join(folder, 'small.toml')),
    ...RESTLESS_POLICY,
    '--steps',
    '20',
    '--out',
    run,
  );
  const lines = warpline('predict', file, '--model', run).trimEnd().split('\n').slice(1);
  const positions = lines.map((line) => Number(line.split(',').at(-1)));
  const changes = positions.map((position, row) => position - (positions[row - 1] ?? 0)).filter(Boolean);

  using predictor = await LivePredictor.load(run);
  const orders = [];
  await follow(predictor, replay([file]), (_, lots) => orders.push(lots));
  expect(orders.length).toBeGreaterThan(10);
  expect(orders).toEqual(changes);
});
