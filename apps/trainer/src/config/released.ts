// The settings of Warpline 0.1, whose models and runs are in format 1.
import { merge, type Table } from './table.ts';

/** What it took for granted, and its defaults where today's differ. */
export const FORMAT_1_SETTINGS: Table = {
  features: {
    use: ['flow', 'deepFlow', 'imbalance', 'depth', 'momentum', 'averageFlow', 'event', 'regime'],
    precision: 'full',
  },
  forecaster: {
    batch: 256,
    window: 32,
    width: 64,
    winners: 32,
    mirror: 0.25,
    dropout: 0,
    learningRate: 0.001,
    weightDecay: 0.1,
  },
  labels: { sideHorizons: [] },
  loss: { profitable: 0.2, size: 0.2 },
  validation: { patienceEpochs: 100_000_000 },
};

/** Settings from format 1, with its 64 features named. */
export function migrateSettings(stored: unknown): Table {
  return merge(FORMAT_1_SETTINGS, stored as Table);
}
