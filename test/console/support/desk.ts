// A plugin for the tests of forms. Each of its activities notes its input under the input's tag.
import type { Page } from 'playwright-core';
import { plugin } from '../../support/project.ts';

const text = { type: 'string' };
export const secret = { type: 'string', 'x-secret': true };
export const record = (properties: object, more = {}) => ({ type: 'object', properties, ...more });

const CODE = `
  import { appendFileSync } from 'node:fs';
  import { join } from 'node:path';
  function note(input, ctx) {
    appendFileSync(join(ctx.config.project, 'notes'), JSON.stringify({ ...input, key: ctx.info.key }) + '\\n');
    return { noted: input.tag };
  }
  export { note as Book, note as Greet, note as Store };
  export const Return = (input) => input;
`;

const WORKFLOWS = `
  import { activity } from 'riser-host/workflow';
  export const Trip = (input) => activity('Greet')(input);
`;

const greeting = record({ tag: text, name: text });

const activities = {
  Greet: { input: greeting },
  Return: { input: record({ scan: { $ref: 'riser:upload' } }, { required: ['scan'] }) },
  Book: {
    input: record({
      tag: text,
      city: text,
      nights: { type: 'integer' },
      card: secret,
      login: record({ user: text, word: text }, { 'x-secret': true }),
      spares: { type: 'array', items: secret },
    }),
  },
  Store: {
    input: record({
      tag: text,
      address: text,
      pem: secret,
      login: record({ user: text, pin: { type: 'integer' } }, { 'x-secret': true }),
      codes: { type: 'array', items: text, writeOnly: true },
      headers: { type: 'object', additionalProperties: secret },
      limits: { type: 'array', items: { anyOf: [text, { type: 'integer' }] } },
      to: { anyOf: [record({ mail: text }, { title: 'Mail' }), record({ phone: secret }, { title: 'Phone' })] },
    }),
  },
};

export function desk(project: string) {
  const code = CODE.replace('ctx.config.project', JSON.stringify(project));
  return {
    ...plugin('desk', code, { activities, workflows: { Trip: { input: greeting } } }),
    'plugins/desk/workflows.ts': WORKFLOWS,
  };
}

/** The host gets the next such request, and the page gets no answer. */
export async function loseReply(page: Page, method: string, address: RegExp) {
  let isLost = false;
  await page.route(address, async (route) => {
    if (isLost || route.request().method() !== method) return route.fallback();
    isLost = true;
    await route.fetch({ timeout: 0 });
    await route.abort();
  });
}

export async function paste(page: Page, content: string) {
  await page.evaluate((copied) => navigator.clipboard.writeText(copied), content);
  await page.keyboard.press('Control+V');
}

/** All that someone looking at the screen can read. */
export function legible(page: Page): Promise<string> {
  return page.evaluate(() => {
    const controls = [...document.querySelectorAll<HTMLInputElement>('input:not([type=password]), textarea')];
    const clear = controls.filter(
      (each) => getComputedStyle(each).getPropertyValue('-webkit-text-security') === 'none',
    );
    return [document.body.innerText, ...clear.map(({ value }) => value)].join('\n');
  });
}
