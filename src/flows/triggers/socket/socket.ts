import { checkAudience, guardOf } from '../../public/auth.ts';
import { eventOf, placed, TEXT, TEXT_MAP } from '../event-schema.ts';
import type { TriggerKind } from '../trigger.ts';
import { socketFormat, type SocketSettings } from './format.ts';

export const socketTrigger: TriggerKind<SocketSettings> = {
  format: socketFormat,
  schemas: ['message', 'query'],
  fixed: ['recorded', 'auth'],
  declare({ message, query, auth }) {
    checkAudience(auth?.jwt);
    const properties = {
      path: TEXT,
      params: TEXT_MAP,
      query: { ...(query === undefined ? TEXT_MAP : placed(query, 'properties/query')), default: {} },
      headers: TEXT_MAP,
      messages: { type: 'array', items: message === undefined ? {} : placed(message, 'properties/messages/items') },
      ...(auth?.jwt && { claims: { type: 'object' } }),
    };
    return { event: eventOf(properties, []), hasMessages: true };
  },
  claim: ({ path }) => (path === undefined ? undefined : { methods: ['GET'], path }),
  isRecorded: ({ recorded }) => recorded !== false,
  async prepare(trigger, services) {
    const { auth } = trigger.settings;
    const { SocketEndpoint } = await import('./endpoint.ts');
    const guard = auth && (await guardOf(auth, services.secret, services.log.child({ flow: trigger.flow })));
    const endpoint = new SocketEndpoint(trigger, guard, services);
    return () => services.router.add(endpoint);
  },
};
