// The plugin behind `uses: openapi`.
import { hash } from 'node:crypto';
import { mayLoseDigits, type Parsed, parseExactly } from '../../common/exact-json.ts';
import { remember } from '../../common/memo.ts';
import type { Context, DescribeContext, Description, Info } from '../../plugins/author/index.ts';
import { keyHeader, maxAnswerBytes, textOf, withHeartbeats } from '../relay/calls.ts';
import { configuredSecrets, httpFailure } from '../relay/failures.ts';
import { mayHaveActed, unsent, untilAccepted } from '../relay/refusals.ts';
import { bodyTextOf, isFile, outputOf, outputWithFile } from './answer.ts';
import { baseUrlOf, type OpenApiConfig } from './config.ts';
import { Credentials, type Granted } from './credentials.ts';
import { type Limits, type Request, type Response, send } from './exchange.ts';
import type { Memo, OperationMapping } from './plan.ts';
import { type Additions, bodyOf, type Input, PathTemplate, requestOf } from './request.ts';
import { Source } from './source.ts';

export { setup } from './credentials.ts';
export { closeConnections as teardown } from './exchange.ts';

const routes = new WeakMap<OperationMapping, Route>();

/** A document whose bytes are the same as last time is not even parsed. */
export async function describe(
  ctx: DescribeContext<OpenApiConfig, Memo>,
): Promise<Description<Memo> | { unchanged: true }> {
  const source = new Source(ctx);
  if (ctx.etag !== undefined && ctx.etag === (await source.etag(ctx.memo?.files ?? []))) return { unchanged: true };
  const { learn } = await import('./learn.ts');
  return learn(source, ctx);
}

export function handle(name: string, input: Uint8Array, ctx: Context<OpenApiConfig, Memo>): Promise<Parsed> {
  const plan = ctx.memo.plans[name] as Memo['plans'][string];
  const route = remember(routes, plan, () => new Route(plan, ctx));
  const text = textOf(input);
  return withHeartbeats(
    ctx,
    untilAccepted(ctx, plan, () => route.call(text, ctx)),
  );
}

/** Makes the calls of one operation. What is the same for each of them is computed once. */
class Route {
  readonly #plan: OperationMapping;
  readonly #template: PathTemplate;
  readonly #credentials: Credentials;
  readonly #maxBytes: number;
  readonly #isFile: Limits['isFile'];

  constructor(plan: OperationMapping, ctx: Context<OpenApiConfig, Memo>) {
    const { config } = ctx;
    this.#plan = plan;
    const base = baseUrlOf(plan.server, config);
    this.#template = new PathTemplate(plan, base);
    this.#credentials = new Credentials(plan, ctx, base);
    this.#maxBytes = maxAnswerBytes(config);
    this.#isFile = plan.answer.savesFiles ? (head) => isFile(plan.answer, head) : undefined;
  }

  /** From the input's JSON text to the output. */
  async call(text: string, { onAbort, config, info }: Context<OpenApiConfig>): Promise<Parsed> {
    const limits = { onAbort, maxBytes: this.#maxBytes, maxAnswer: config.maxAnswer, isFile: this.#isFile };
    let granted = this.#credentials.cached ?? (await this.#grant());
    let response = await send(this.#request(text, info, granted), limits, granted.query);
    // A request that was not authorised was not carried out, so even a POST may be sent again.
    for (
      let count = 1;
      response.status === 401 && this.#credentials.renew(granted, count) && !response.followsWrite;
      count++
    ) {
      granted = await this.#grant();
      response = await send(this.#request(text, info, granted), limits, granted.query);
    }
    const { answer, method, path, secretFields } = this.#plan;
    if (response.status < 300 || response.status === 304)
      return (answer.savesFiles ? outputWithFile : outputOf)(answer, response, limits);
    const failed = { ...response, body: errorTextOf(response, limits) };
    const secrets = [...granted.secrets, ...configuredSecrets(config)];
    const error = httpFailure(`${method} ${path}`, failed, { secrets, fields: secretFields });
    throw response.followsWrite ? mayHaveActed(error) : error;
  }

  #grant(): Promise<Granted> {
    return this.#credentials.grant().catch((error: unknown) => Promise.reject(unsent(error)));
  }

  #request(text: string, info: Info, additions: Additions): Request {
    const plan = this.#plan;
    const hasLongNumbers = mayLoseDigits(text);
    const input = (hasLongNumbers ? parseExactly(text, true) : JSON.parse(text)) as Input;
    const headers: Record<string, string> = {
      accept: plan.answer.accept,
      'user-agent': 'riser',
      'idempotency-key': shortenKey(keyHeader(info.key), plan.maxKeyLength),
      'request-timeout': String(Math.ceil((info.deadline.getTime() - Date.now()) / 1000)),
    };
    Object.assign(headers, info.trace);
    const body = plan.body && input.body !== undefined ? bodyOf(plan.body, input.body, hasLongNumbers) : undefined;
    if (body) headers['content-type'] = body.contentType;
    return requestOf(plan, this.#template, input, { headers, body: body?.content }, additions);
  }
}

function shortenKey(key: string, maxLength = Infinity): string {
  return key.length <= maxLength ? key : hash('sha256', key).slice(0, maxLength);
}

/** The status says what happened, even if the body cannot be read. */
function errorTextOf(response: Response, limits: Limits): string {
  try {
    return bodyTextOf(response, limits);
  } catch {
    return '';
  }
}
