/** @ts-ignore TypeBox is optional. Without it this is `any`, and no schema leads to it. */
import type { StaticDecode as SinclairDecoded, TSchema as SinclairSchema } from '@sinclair/typebox';
/** @ts-ignore As above. */
import type { StaticDecode as TypeBoxDecoded } from 'typebox';
import { DecodeError } from '../../common/json.ts';
import { lazy } from '../../common/memo.ts';
import { locationIn } from '../../common/problem.ts';
import { type Definition, standardValidator, validated } from '../libraries/validators.ts';
import type { Context, DescribedActivity, Handler } from './context.ts';
import { nonRetryable } from './errors.ts';

/** The keys of an activity in a descriptor. Each schema is of zod, Valibot, ArkType or TypeBox, or plain JSON Schema. */
export interface ActivityOptions<Input, Output> extends Omit<DescribedActivity, 'input' | 'output' | 'raw' | 'relay'> {
  input?: Input;
  output?: Output;
}

/** What a schema takes (`input`), or makes of that (`output`). */
export type Inferred<Schema, Side extends 'input' | 'output'> = Schema extends {
  readonly '~standard': { readonly types?: infer Types };
}
  ? NonNullable<Types>[Side & keyof NonNullable<Types>]
  : Schema extends { '~kind': string }
    ? TypeBoxDecoded<Schema>
    : Schema extends { static: unknown; params: unknown[] }
      ? SinclairDecoded<Schema & SinclairSchema>
      : unknown;

/** Called as a function, as in a test, it runs its Standard Schemas, and rejects with their `violations`. */
export interface DefinedActivity<Input, Output, Config = Record<string, unknown>> {
  (input: Input, ctx?: Context<Config>): Promise<Output>;
  readonly '~riser': Definition;
}

type Returned<Output> = Inferred<Output, 'input'>;

/** An activity whose contract is its schemas. The handler gets what `input` makes of a payload, after its transforms. */
export function defineActivity<Input = undefined, Output = undefined, Config = Record<string, unknown>>(
  options: ActivityOptions<Input, Output>,
  handler: (input: Inferred<Input, 'output'>, ctx: Context<Config>) => Returned<Output> | Promise<Returned<Output>>,
): DefinedActivity<Inferred<Input, 'input'>, Inferred<Output, 'output'>, Config> {
  if (typeof handler !== 'function') {
    const error = new TypeError('defineActivity takes the options, such as { input, output }, and then the handler');
    Error.captureStackTrace(error, defineActivity);
    throw error;
  }
  const site: { stack?: string } = {};
  Error.captureStackTrace(site, defineActivity);
  const definition: Definition = { options, handler: handler as Handler, place: lazy(() => locationIn(site.stack)) };

  const run = lazy(() => {
    const [input, output] = [options.input, options.output].map((schema) => standardValidator(schema));
    return validated(definition.handler, { input, output }, (_, violations) =>
      nonRetryable(new DecodeError(violations)),
    );
  });
  const activity = async (input: unknown, ctx: unknown): Promise<never> => run()(input, ctx as Context) as never;
  return Object.assign(activity, { '~riser': definition });
}
