import { Check } from 'lucide-react';
import { type ReactNode, useEffect, useState } from 'react';

const SHOWN_MS = 5000;
const announcements = new EventTarget();

/** Says for a moment that a command has worked. */
export function announce(message: string): void {
  announcements.dispatchEvent(new CustomEvent('message', { detail: message }));
}

export function Toasts(): ReactNode {
  const [message, setMessage] = useState<string>();
  useEffect(() => {
    let timer: number | undefined;
    const show = (event: Event): void => {
      setMessage((event as CustomEvent<string>).detail);
      clearTimeout(timer);
      timer = window.setTimeout(() => setMessage(undefined), SHOWN_MS);
    };
    announcements.addEventListener('message', show);
    return () => announcements.removeEventListener('message', show);
  }, []);
  return (
    <div role="status">
      {message && (
        <div className="toast">
          <Check /> {message}
        </div>
      )}
    </div>
  );
}
