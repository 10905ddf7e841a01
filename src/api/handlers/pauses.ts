import * as z from 'zod';
import { pause, type PauseCommand, resume } from '../../operations/pauses.ts';
import type { Exchange, Handlers } from '../handler.ts';

const words = z.string().max(256).optional();
const signed = z.strictObject({ note: words, by: words });

export const handlers: Handlers<'pauses'> = {
  pause: (exchange) => pause(exchange.parts, commandOf(exchange, false)),
  resume: (exchange) => resume(exchange.parts, commandOf(exchange, false)),
  pausePlugin: (exchange) => pause(exchange.parts, commandOf(exchange, true)),
  resumePlugin: (exchange) => resume(exchange.parts, commandOf(exchange, true)),
};

function commandOf({ params, request, queryAs }: Exchange<'{name}'>, isPlugin: boolean): PauseCommand {
  const { note, by } = queryAs(signed);
  return { name: params.name, isPlugin, note: note || undefined, by: by || request.ip };
}
