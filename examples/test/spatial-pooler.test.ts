import { describeDevices } from '@warpline/testing';
import { expect, test } from 'vitest';
import { trainPooler } from '../spatial-pooler.ts';

describeDevices('the spatial pooler', (device) => {
  test('learns stable and distinct codes, and uses more columns with boosting', () => {
    const untrained = trainPooler(device, 0, 0);
    const [plain, boosted] = [0, 10].map((boostStrength) => trainPooler(device, 100, boostStrength));
    expect(untrained.stability).toBeLessThan(0.4);
    for (const trained of [plain, boosted]) {
      expect(trained.stability).toBeGreaterThan(0.9);
      expect(trained.confusion).toBeLessThan(0.05);
    }
    expect(boosted.columnsUsed).toBeGreaterThan(plain.columnsUsed);
  });
});
