import { hash } from 'node:crypto';
import type { Context, Info } from '../../plugins/author/index.ts';
import { mayLoseDigits, parseExactly } from '../../schema/decoding/json-text.ts';
import { maxAnswerBytes } from '../relay/config.ts';
import { keyHeader } from '../relay/wire-text.ts';
import { errorOf, outputOf } from './answer.ts';
import { bodyOf } from './bodies.ts';
import { baseUrlOf, type OpenApiConfig } from './config.ts';
import { Credentials } from './credentials.ts';
import type { Request } from './exchange.ts';
import { PathTemplate } from './path-template.ts';
import type { Memo, Plan } from './plan.ts';
import { send } from './redirects.ts';
import { type Additions, type Input, requestOf } from './request.ts';

/** The calls of one operation, with all that is the same for each of them worked out once. */
export class Route {
  readonly #plan: Plan;
  readonly #template: PathTemplate;
  readonly #credentials: Credentials;
  readonly #maxBytes: number;

  constructor(plan: Plan, memo: Memo, config: OpenApiConfig) {
    this.#plan = plan;
    const base = baseUrlOf(plan.server, config);
    this.#template = new PathTemplate(plan, base);
    this.#credentials = new Credentials(plan, memo, config, base);
    this.#maxBytes = maxAnswerBytes(config);
  }

  /** From the input's JSON text to the output's. */
  async call(text: string, { onAbort, config, info }: Context<OpenApiConfig>): Promise<string> {
    const limits = { onAbort, maxBytes: this.#maxBytes, maxAnswer: config.maxAnswer };
    let granted = this.#credentials.lasting ?? (await this.#credentials.grant());
    let response = await send(this.#request(text, info, granted), limits, granted.query);
    // A request that was not authorised was not carried out, so even a POST may be sent again.
    if (response.status === 401 && this.#credentials.renew(granted)) {
      granted = await this.#credentials.grant();
      response = await send(this.#request(text, info, granted), limits, granted.query);
    }
    const { answer, method, path } = this.#plan;
    if (response.status < 300 || response.status === 304) return outputOf(answer, response, limits);
    throw errorOf(`${method} ${path}`, response, limits, granted.secrets);
  }

  #request(text: string, info: Info, additions: Additions): Request {
    const plan = this.#plan;
    const hasLongNumbers = mayLoseDigits(text);
    const input = (hasLongNumbers ? parseExactly(text, true) : JSON.parse(text)) as Input;
    const headers: Record<string, string> = {
      accept: plan.answer.accept,
      'user-agent': 'riser',
      'idempotency-key': fitted(keyHeader(info.key), plan.maxKeyLength),
      'request-timeout': String(Math.ceil((info.deadline.getTime() - Date.now()) / 1000)),
    };
    Object.assign(headers, info.trace);
    const body = plan.body && input.body !== undefined ? bodyOf(plan.body, input.body, hasLongNumbers) : undefined;
    if (body) headers['content-type'] = body.contentType;
    return requestOf(plan, this.#template, input, { headers, body: body?.content }, additions);
  }
}

function fitted(key: string, maxLength = Infinity): string {
  return key.length <= maxLength ? key : hash('sha256', key).slice(0, maxLength);
}
