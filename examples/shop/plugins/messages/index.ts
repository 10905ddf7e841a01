// Make-believe mail and chat: both go to the log.
import type { Context } from 'riser-host/plugin';

export function MailCustomer({ to, text }: { to: string; text: string }, ctx: Context): void {
  ctx.log.info(`To ${to}: ${text}`);
}

export function TellStaff({ text }: { text: string }, ctx: Context): void {
  ctx.log.info(`To the staff: ${text}`);
}
