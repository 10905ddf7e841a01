import { guardOf } from '../../public/auth.ts';
import { checkAudience } from '../../public/jwt.ts';
import type { TriggerKind } from '../trigger.ts';
import { RouteEndpoint } from './endpoint.ts';
import { eventSchema } from './event.ts';
import { routeFormat, type RouteSettings } from './format.ts';

export const routeTrigger: TriggerKind<RouteSettings> = {
  format: routeFormat,
  schemas: ['body', 'query'],
  fixed: ['method', 'recorded', 'auth'],
  declare(settings) {
    checkAudience(settings.auth?.jwt);
    return { event: eventSchema(settings) };
  },
  claim: ({ method, path }) => (path === undefined ? undefined : { methods: method, path }),
  isRecorded: ({ recorded }) => recorded !== false,
  async prepare(trigger, services) {
    const { auth } = trigger.settings;
    const guard = auth && (await guardOf(auth, services.secret, services.log.child({ flow: trigger.flow })));
    const endpoint = new RouteEndpoint(trigger, guard, services);
    return () => services.router.add(endpoint);
  },
};
