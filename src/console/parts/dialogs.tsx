import { Check, type LucideIcon } from 'lucide-react';
import { type ReactNode, useEffect, useLayoutEffect, useRef, useState } from 'react';
import { useCommand } from '../api.ts';
import { Form, isSecondClick, TextField } from './controls.tsx';
import { Failed } from './states.tsx';

const SHOWN_MS = 5000;
const announcements = new EventTarget();

interface DialogProps {
  label: string;
  className?: string;
  onClose: () => void;
  children: ReactNode;
}

/** Open for as long as it is drawn. The browser keeps the focus inside it, and gives it back afterwards. */
export function Dialog({ label, className, onClose, children }: DialogProps): ReactNode {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const dialog = element.current!;
    dialog.showModal();
    return () => dialog.close();
  }, []);
  return (
    <dialog ref={element} aria-label={label} className={className} closedby="any" onCancel={onClose}>
      {children}
    </dialog>
  );
}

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
        <div className="toast row">
          <Check /> {message}
        </div>
      )}
    </div>
  );
}

interface Confirmation {
  question: string;
  consequence: string;
  /** The label of the button that goes ahead. */
  answer: string;
  isDestructive?: boolean;
  /** The label of a field whose text the command gets. */
  note?: string;
}

interface CommandButtonProps {
  label: string;
  icon: LucideIcon;
  /** Resolves with the words that announce its success. */
  run: (note: string) => Promise<string>;
  confirm?: Confirmation;
  isPrimary?: boolean;
}

/** A command's failure stays in view until it is dismissed. */
export function CommandButton({ label, icon: Icon, run, confirm, isPrimary }: CommandButtonProps): ReactNode {
  const [isAsking, setAsking] = useState(false);
  const [note, setNote] = useState('');
  const command = useCommand(run, (message) => {
    close();
    announce(message);
  });

  function close(): void {
    setAsking(false);
    setNote('');
    if (command.error) command.reset();
  }

  const goAhead = (): void => command.mutate(note);
  const heading = confirm?.question ?? `${label} failed`;
  return (
    <>
      <button
        className={isPrimary ? 'primary' : undefined}
        aria-busy={command.isPending}
        onClick={(event) => isSecondClick(event) || (confirm ? setAsking(true) : goAhead())}
      >
        <Icon /> {label}
      </button>
      {(isAsking || command.error) && (
        <Dialog label={heading} onClose={close}>
          <Form onSubmit={goAhead}>
            <h2>{heading}</h2>
            {confirm && <p>{confirm.consequence}</p>}
            {confirm?.note && <TextField label={confirm.note} value={note} onChange={setNote} />}
            <Failed error={command.error} />
            <div className="actions">
              <button type="button" onClick={close}>
                {confirm ? 'Go back' : 'Close'}
              </button>
              {confirm && (
                <button
                  type="submit"
                  className={confirm.isDestructive ? 'danger' : 'primary'}
                  aria-busy={command.isPending}
                >
                  {confirm.answer}
                </button>
              )}
            </div>
          </Form>
        </Dialog>
      )}
    </>
  );
}
