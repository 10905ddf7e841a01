/** The platform's rule for the names of activities, workflows and hooks. */
export const ACTIVITY_NAME = /^[A-Z][A-Za-z0-9]*$/;

/** `send_mail`, `send mail` and `sendMail` all give `SendMail`. */
export function pascalCase(name: string): string {
  const words = name.split(/[^A-Za-z0-9]+/);
  return words.map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join('');
}
