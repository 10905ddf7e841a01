import { hash } from 'node:crypto';
import type { Context } from '../../plugins/author/index.ts';
import { mayLoseDigits, parseExactly } from '../../schema/decoding/json-text.ts';
import { maxAnswerBytes } from '../relay/config.ts';
import { keyHeader } from '../relay/wire-text.ts';
import { errorOf, outputOf } from './answer.ts';
import { bodyOf } from './bodies.ts';
import { baseUrlOf, type OpenApiConfig } from './config.ts';
import { Credentials } from './credentials.ts';
import type { Memo, Plan } from './plan.ts';
import { send } from './redirects.ts';
import { completed, type Draft, type Input, requestOf } from './request.ts';

/** The calls of one operation, with all that is the same for each of them worked out once. */
export class Route {
  readonly #plan: Plan;
  readonly #base: URL;
  readonly #credentials: Credentials;
  readonly #maxBytes: number;

  constructor(plan: Plan, memo: Memo, config: OpenApiConfig) {
    this.#plan = plan;
    this.#base = baseUrlOf(plan.server, config);
    this.#credentials = new Credentials(plan, memo, config, this.#base);
    this.#maxBytes = maxAnswerBytes(config);
  }

  /** From the input's JSON text to the output's. */
  async call(text: string, ctx: Context<OpenApiConfig>): Promise<string> {
    const draft = this.#draft(text, ctx);
    const limits = { signal: ctx.signal, maxBytes: this.#maxBytes, maxAnswer: ctx.config.maxAnswer };
    let granted = await this.#credentials.grant();
    let response = await send(completed(draft, granted), limits, granted.query);
    // A request that was not authorised was not carried out, so even a POST may be sent again.
    if (response.status === 401 && this.#credentials.renew(granted)) {
      granted = await this.#credentials.grant();
      response = await send(completed(draft, granted), limits, granted.query);
    }
    const { answer, method, path } = this.#plan;
    if (response.status < 300 || response.status === 304) return outputOf(answer, response, limits);
    throw errorOf(`${method} ${path}`, response, limits, granted.secrets);
  }

  #draft(text: string, { info }: Context<OpenApiConfig>): Draft {
    const plan = this.#plan;
    const hasLongNumbers = mayLoseDigits(text);
    const input = (hasLongNumbers ? parseExactly(text, true) : JSON.parse(text)) as Input;
    const headers = {
      accept: plan.answer.accept,
      'user-agent': 'riser',
      'idempotency-key': fitted(keyHeader(info.key), plan.maxKeyLength),
      'request-timeout': String(Math.ceil((info.deadline.getTime() - Date.now()) / 1000)),
      ...info.trace,
    };
    const body = plan.body && input.body !== undefined ? bodyOf(plan.body, input.body, hasLongNumbers) : undefined;
    return requestOf(plan, this.#base, input, headers, body);
  }
}

function fitted(key: string, maxLength = Infinity): string {
  return key.length <= maxLength ? key : hash('sha256', key).slice(0, maxLength);
}
