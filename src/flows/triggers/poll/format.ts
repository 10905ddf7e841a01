import type * as z from 'zod';
import { duration, mapping, text } from '../../../plugins/descriptor/format.ts';
import { keyed } from '../../compiler/problems.ts';
import { fieldPath } from '../event-schema.ts';

export const pollFormat = keyed({
  activity: text.describe('An activity of this host that lists items.'),
  every: duration.refine((ms) => ms >= 1000, 'must be at least 1s').describe('The rest between two polls.'),
  with: mapping.default({}).describe("The activity's input."),
  items: fieldPath.optional().describe("The output's list. Default: its only one."),
  id: fieldPath.default('id').describe('The field that tells items apart.'),
  cursor: fieldPath.optional().describe('A field of an item that only rises, such as a number or a time.'),
  since: text.optional().describe('The input field that is given the highest cursor so far.'),
  pages: keyed({
    next: fieldPath.describe('The output field that names the next page, and is empty on the last.'),
    as: text.describe('The input field that is given it.'),
  }).optional(),
}).describe('Fires with each new item that an activity lists. The first poll only sets the baseline.');

export type PollSettings = z.output<typeof pollFormat>;
