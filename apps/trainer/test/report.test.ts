import { readFileSync, rmSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { readJson, smallConfig, succeed } from './support/cli.ts';
import { findProgram } from './support/programs.ts';
import { scratch } from './support/scratch.ts';
import { tardisFile } from './support/tardis.ts';

const SYMBOL = '</SCRIPT><B ID=X>&AMP;';
const FILE = '<img src=x>.csv';
const executablePath = findProgram('chromium', 'chromium-browser', 'google-chrome');
const path = scratch();

beforeAll(async () => {
  const data = tardisFile(path(FILE), ['ABC', SYMBOL]);
  await succeed(
    'train',
    data,
    '--config',
    smallConfig(path('small.toml')),
    '--folds',
    2,
    '--trials',
    2,
    '--out',
    path('run'),
  );
  rmSync(data);
});

test('`report` writes the same page again, without the data', async () => {
  const before = readFileSync(path('run/report.html'), 'utf8');
  rmSync(path('run/report.html'));
  await succeed('report', path('run'));
  expect(readFileSync(path('run/report.html'), 'utf8')).toBe(before);
});

describe.skipIf(!executablePath)('in a browser (needs chromium on the PATH)', () => {
  const [faults, requests] = [[], []];
  let browser: Browser;
  let page: Page;

  beforeAll(async () => {
    const { chromium } = await import('playwright-core');
    browser = await chromium.launch({ executablePath });
    page = await browser.newPage({ offline: true });
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => faults.push(message.text()));
    page.on('request', (request) => requests.push(request.url()));
    await page.goto(pathToFileURL(path('run/report.html')).href);
    await page.locator('details').evaluateAll((panels) => {
      for (const panel of panels) panel.open = true;
    });
    await page.waitForFunction(() => !document.querySelector('.chart:empty'));
  });
  afterAll(() => browser?.close());

  test("opens with the verdict, and shows the summary's figures", async () => {
    const { verdict, horizons } = readJson(path('run/summary.json'));
    expect(await page.locator('h1').innerText()).toBe(verdict.headline);
    const shown = await page.locator('.card .figure').allInnerTexts();
    expect(shown).toEqual(horizons.map(({ auc }) => `${auc.toFixed(3)} test AUC`));
  });

  test('draws coloured lines on three charts a book and six a trial, in each fold', async () => {
    const colouredPixels = await page.locator('canvas').evaluateAll((canvases) =>
      canvases.map((canvas) => {
        const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((red, at) => at % 4 === 0 && Math.abs(red - data[at + 2]) > 60).length;
      }),
    );
    expect(colouredPixels).toHaveLength(2 * (2 * 3 + 2 * 6));
    expect(Math.min(...colouredPixels)).toBeGreaterThan(10);
  });

  test('reads out values under the pointer', async () => {
    const figure = page.locator('figure', { hasText: 'Validation AUC' }).first();
    await figure.locator('.u-over').hover();
    await expect.poll(() => figure.locator('.u-legend').innerText()).toMatch(/Horizon 5\s*0\.\d+/);
  });

  test('keeps symbols and file names as text', async () => {
    const text = await page.locator('main').innerText();
    expect([text.includes(SYMBOL), text.includes(FILE)]).toEqual([true, true]);
    expect(await page.locator('#X, img').count()).toBe(0);
  });

  test('fits a phone', async () => {
    await page.setViewportSize({ width: 380, height: 800 });
    await page.waitForFunction(() => document.documentElement.scrollWidth <= 380);
    expect((await page.locator('canvas').first().boundingBox()).width).toBeLessThan(380);
  });

  test('loads nothing else, and raises no error', () => {
    expect({ faults, requests }).toEqual({ faults: [], requests: [page.url()] });
  });
});
