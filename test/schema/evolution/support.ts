import { compareSchemas } from '../../../src/schema/evolution/compare.ts';
import { read } from '../decoders.ts';

export const compare = (before, after, role = 'input', options = {}) =>
  compareSchemas(read(before), read(after), { role, ...options });

/** The verdicts as an input and as an output. */
export const verdicts = (before, after, options = {}) =>
  ['input', 'output'].map((role) => compare(before, after, role, options).verdict).join(' ');

export const ADDITIVE = 'additive additive';
export const NEEDS_READER = 'ordered additive';
export const WIDER = 'ordered breaking';
export const NARROWER = 'breaking ordered';
export const BREAKING = 'breaking breaking';
