/** Levels of objects and lists in one payload. */
export const MAX_PAYLOAD_DEPTH = 256;

/** Violations reported for one payload. Decoding stops looking once it has this many. */
export const MAX_VIOLATIONS = 100;

/** Levels of subschemas written inside each other, or applied to one value through `$ref`. */
export const MAX_SCHEMA_DEPTH = 400;

/** Subschemas in one schema, counting all that it refers to. */
export const MAX_SUBSCHEMAS = 50_000;

/** Combinations of untagged branches that are told apart at one position. Beyond it, their names are pooled. */
export const MAX_ALTERNATIVES = 512;
