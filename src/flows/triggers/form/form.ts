import type * as z from 'zod';
import { schema, text } from '../../../plugins/descriptor/format.ts';
import type { Schema } from '../../../schema/contract.ts';
import { keyed } from '../../compiler/problems.ts';
import type { Arrival } from '../../public/router.ts';
import { eventOf, placed } from '../event-schema.ts';
import type { TriggerKind } from '../trigger.ts';
import { controlsOf } from './controls.ts';
import { type Form, FORM_METHODS, type FormLink, FORMS_PATH, serveForm } from './serve.ts';

const format = keyed({
  schema: schema.describe('A JSON Schema of an object, or the path of one. Each property is a field of the page.'),
  title: text.optional(),
  description: text.optional().describe('Stands above the fields.'),
}).describe('Fires with the values of a page that is made from a schema, at a link that cannot be guessed.');

export const formTrigger: TriggerKind<z.output<typeof format>> = {
  format,
  schemas: ['schema'],
  declare({ schema }) {
    controlsOf(schema as Schema);
    return { event: eventOf({ values: placed(schema, 'properties/values') }, ['values']) };
  },
  claim: () => undefined,
  isRecorded: () => true,
  secretPath: (token) => `${FORMS_PATH}/${token}`,
  prepare({ settings, launcher, token }, { router }) {
    const form: Form = {
      ...settings,
      schema: settings.schema as Schema,
      submit: async (values, key) => ((await launcher.start({ values }, { key }).started) ? 'taken' : 'repeat'),
    };
    const link: FormLink = { token: token!, takesManyAnswers: true, find: () => Promise.resolve(form) };
    const handle = (arrival: Arrival): void => serveForm(arrival, link);
    return () => router.add({ methods: FORM_METHODS, path: `${FORMS_PATH}/${token}`, handle });
  },
};
