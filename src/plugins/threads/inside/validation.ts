// Puts a handler behind the library schemas of its operation. The decoders run outside of them.
import { DecodeError, type Violation } from '../../../common/json.ts';
import { redact } from '../../../common/masking.ts';
import type { Contract, Role } from '../../../schema/contract.ts';
import { modelOf } from '../../../schema/model/model.ts';
import { maskPointer, mayHaveSecrets, secretStrings } from '../../../schema/secrets.ts';
import type { Context, Handler, ListenerContext } from '../../author/context.ts';
import { definitionOf, standardValidator, typeBoxValidator, validated } from '../../libraries/validators.ts';
import { CHECK, type Operation } from '../protocol.ts';
import { CallContext, type ThreadScope } from './call.ts';
import { decodingFailure } from './codec.ts';
import { exportOf } from './import-plugin.ts';
import { Failed } from './thrown.ts';

/** Gives the handler itself, if no library has a say in its payloads. */
export function withValidation(exported: Handler, operation: Operation, scope: ThreadScope): Handler {
  const definition = definitionOf(exported);
  const own = scope.program.skipsSetup ? notRun : (definition?.handler ?? exported);
  if (!definition && !operation.schemaExports) return own;
  const contract = JSON.parse(operation.contract) as Contract;
  const [input, output] = (['input', 'output'] as const).map((role) => {
    const named = operation.schemaExports?.[role];
    const schema = named ? exportOf(scope.modules, named) : definition?.options[role];
    const file = named?.file ?? definition?.place()?.file ?? import.meta.filename;
    return standardValidator(schema) ?? typeBoxValidator(schema, operation.handler === CHECK ? undefined : role, file);
  });
  const refusal = (role: Role, violations: readonly Violation[], value: unknown): Error => {
    const secrets = [...scope.program.config.secrets, ...scope.callSecrets.all];
    const error = new DecodeError(masked(violations, contract[role], value));
    return new Failed(decodingFailure(`bad-${role}`, error, secrets));
  };
  const handler: Handler = operation.handler === CHECK ? (payload) => payload : own;
  const noting = (run: Handler): Handler => (input ? notingSecrets(run, contract.input) : run);
  if (contract.kind !== 'trigger' || !output) return validated(noting(handler), { input, output }, refusal);

  const check = validated(
    (event) => event,
    { output },
    (_, violations, event) => new DecodeError(masked(violations, contract.output, event)),
  );
  const listener: Handler = (given, ctx) => {
    const emit: ListenerContext['emit'] = async (event, options) =>
      (ctx as ListenerContext).emit(await check(event, ctx), options);
    return handler(given, new Proxy(ctx, { get: (own, key) => (key === 'emit' ? emit : own[key as keyof Context]) }));
  };
  return validated(noting(listener), { input }, refusal);
}

/** Without `setup` no handler may run. A call then shows only whether its input passes, which the test kit asks for a stub. */
function notRun(): never {
  throw new Failed({ code: 'cancelled', message: 'the plugin is only checked' });
}

/** A library may have trimmed or transformed a secret, and the handler would then quote a text that nobody masks. */
function notingSecrets(handler: Handler, schema: Contract[Role]): Handler {
  if (!mayHaveSecrets(schema)) return handler;
  const { root } = modelOf(schema!);
  return (input, ctx) => {
    CallContext.callOf(ctx).holdSecrets(secretStrings(root, input));
    return handler(input, ctx);
  };
}

/** The message of a refinement is its author's, and may quote what it was given. */
function masked(violations: readonly Violation[], schema: Contract[Role], value: unknown): readonly Violation[] {
  if (!mayHaveSecrets(schema)) return violations;
  const { root } = modelOf(schema!);
  const secrets = secretStrings(root, value).flatMap((secret) => [secret, secret.trim()]);
  return violations.map(({ path, message }) => ({
    path: maskPointer(root, path, value),
    message: redact(message, secrets),
  }));
}
