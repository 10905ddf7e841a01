export function isJsonType(mediaType: string): boolean {
  return /^[^;]*[/+]json\s*(?:;|$)/i.test(mediaType);
}

export function isTextType(mediaType: string): boolean {
  return /^text\/|^[^;]*[/+](?:xml|yaml|x-yaml|sdp|jsonl|x-ndjson|graphql|x-www-form-urlencoded)\s*(?:;|$)/i.test(
    mediaType,
  );
}
