import { type ReactNode, useLayoutEffect, useRef } from 'react';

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
