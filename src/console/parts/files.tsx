import { Download } from 'lucide-react';
import type { MouseEvent, ReactNode } from 'react';
import { ROUTES } from '../../resources/routes.ts';
import type { Upload } from '../../schema/upload.ts';
import { download, endpoint, token, useCommand } from '../api.ts';
import { counted } from './quantities.tsx';

/** How long a browser is given to start saving what the page has fetched. */
const SAVING_MS = 60_000;

/** A link cannot carry a token, so with one the page fetches the file itself. */
export function FileLink({ file: { id, name, size } }: { file: Upload }): ReactNode {
  const target = endpoint(ROUTES.files.download, { id }, { name: name.slice(-255).toWellFormed() });
  const saving = useCommand(async () => {
    const href = URL.createObjectURL(await download(target));
    Object.assign(document.createElement('a'), { href, download: name || id }).click();
    setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
  });

  function save(event: MouseEvent): void {
    if (!token.get()) return;
    event.preventDefault();
    saving.mutate();
  }

  return (
    <div className="wrapped file">
      <a href={target.address} download={name || id} onClick={save}>
        <Download /> {name || 'Unnamed file'}
      </a>
      <small>{saving.isPending ? 'Downloading…' : counted(size, 'byte')}</small>
      {saving.error && <small className="alarming">{saving.error.message}</small>}
    </div>
  );
}
