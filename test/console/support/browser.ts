import { join } from 'node:path';
import axe from 'axe-core';
import { chromium, type Locator, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, vi } from 'vitest';
import { testChromium } from '../../../scripts/setup/chromium.js';

/** It only ends a hung test. */
const PATIENCE_MS = 45_000;

/** A browser for the tests of one file. Gives the function that opens a tab at an address of the host. */
export function useBrowser(hostUrl: () => string) {
  vi.setConfig({ testTimeout: 6 * PATIENCE_MS });
  let browser;
  beforeAll(async () => {
    browser = await chromium.launch({
      executablePath: testChromium(),
      args: ['--disable-gpu', '--disable-quic'],
    });
  });
  afterAll(() => browser?.close());

  /** The test fails if the page throws, breaks its content policy, or asks anything of another origin. */
  return async function open(address: string, url = hostUrl()): Promise<Page> {
    const page = await browser.newPage({
      baseURL: url,
      viewport: { width: 1360, height: 820 },
      reducedMotion: 'reduce',
      permissions: ['clipboard-read', 'clipboard-write'],
    });
    const faults = [];
    page.setDefaultTimeout(PATIENCE_MS);
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
    page.on('request', (request) => request.url().startsWith(`${url}/`) || faults.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(address);
    return page;
  };
}

/** Checks what is in view for accessibility in both themes, and saves pictures in RISER_SCREENSHOTS if that is set. */
export async function inspect(page: Page, name: string) {
  if (!(await page.evaluate('"axe" in window'))) await page.evaluate(axe.source);
  for (const colorScheme of ['dark', 'light'] as const) {
    await page.emulateMedia({ colorScheme });
    const folder = process.env.RISER_SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`), fullPage: true });
    const runOnly = colorScheme === 'dark' ? ['color-contrast'] : undefined;
    const { violations } = await page.evaluate((options) => window.axe.run(options), {
      runOnly,
      preload: false,
      resultTypes: ['violations'],
    });
    const found = violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
    expect.soft(found, `${name}, ${colorScheme}`).toEqual([]);
  }
  expect
    .soft(await page.evaluate('document.documentElement.scrollWidth <= innerWidth'), `${name} fits its window`)
    .toBe(true);
}

/** Waits until the element holds the text. */
export function shows(element: Locator, text: string | RegExp) {
  return expect.poll(() => element.innerText(), { timeout: PATIENCE_MS }).toMatch(text);
}

export const card = (page: Page, name: string) => page.getByRole('region', { name, exact: true });
export const figure = (page: Page, name: string) => page.getByRole('group', { name, exact: true });
export const row = (within: Page | Locator, text: string) => within.locator('tbody tr').filter({ hasText: text });
export const field = (within: Page | Locator, name: string) =>
  within.getByLabel(name, { exact: true }).and(within.locator('input, select, textarea'));
export const press = (within: Page | Locator, name: string) =>
  within.getByRole('button', { name, exact: true }).click();
export const follow = (within: Page | Locator, name: string) =>
  within.getByRole('link', { name, exact: true }).first().click();
export const heading = (page: Page) => page.locator('.page-head');

/** Presses a command's button, and then the one that confirms it. */
export async function confirm(page: Page, command: string, answer: string) {
  await press(page, command);
  await press(page.getByRole('dialog'), answer);
  await page.getByRole('dialog').waitFor({ state: 'detached' });
}
