const KiB = 1024;
const MiB = 1024 * KiB;

/** The most that one input or output may hold. */
export const MAX_PAYLOAD_BYTES = 16 * MiB;

/** The most that a descriptor or a schema file may hold. */
export const MAX_DOCUMENT_BYTES = 16 * MiB;

/** The most that one heartbeat's details, or one `ApplicationFailure`'s, may hold. */
export const MAX_DETAILS_BYTES = 256 * KiB;

/** The most characters that a caller's idempotency key may have. */
export const MAX_KEY_LENGTH = 255;

/** Error messages, stacks and log lines are cut to this many characters. */
export const MAX_TEXT_LENGTH = 16 * KiB;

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

/**
 * The `resourceLimits` of a thread that runs a plugin's code. The young generation is as on Node 20: with Node 24's
 * larger one, a thread that runs out of heap aborts the whole process.
 */
export function heapLimits(heapMb: number): { maxOldGenerationSizeMb: number; maxYoungGenerationSizeMb: number } {
  return { maxOldGenerationSizeMb: heapMb, maxYoungGenerationSizeMb: 48 };
}
