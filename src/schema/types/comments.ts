/** Text that stays text inside a doc comment. */
export function commentText(text: string | undefined): string | undefined {
  return (
    text
      ?.trim()
      .replaceAll('*/', '*\\/')
      .replace(/\r\n?|[\u2028\u2029]/g, '\n') || undefined
  );
}

/** The lines of a doc comment, if there is anything to say. */
export function docComment(text: string | undefined): string[] {
  const lines = commentText(text)?.split('\n');
  return lines ? ['/**', ...lines.map((line) => ` * ${line}`.trimEnd()), ' */'] : [];
}
