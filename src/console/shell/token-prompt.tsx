import { type ReactNode, useId, useState } from 'react';
import { request, token } from '../api/http.ts';
import { useCommand } from '../api/live.ts';
import { Form } from '../parts/controls.tsx';
import { Failed, Notice } from '../parts/states.tsx';

export function TokenPrompt(): ReactNode {
  const id = useId();
  const [typed, setTyped] = useState('');
  const signIn = useCommand(async () => {
    await request('GET', '/v1/status', { headers: { authorization: `Bearer ${typed.trim()}` } });
    token.set(typed.trim());
  });

  return (
    <main className="gate">
      <div className="card">
        <Form onSubmit={signIn.mutate}>
          <div className="brand">
            <h1>Sign in to Riser</h1>
          </div>
          <div className="field">
            <label htmlFor={id}>Token</label>
            <input
              id={id}
              type="password"
              autoComplete="current-password"
              autoFocus
              required
              pattern="[ -~]+"
              title="A token is plain ASCII."
              value={typed}
              onChange={({ target }) => setTyped(target.value)}
            />
            <small>
              The host's <code>RISER_TOKEN</code>. It is kept until this tab closes.
            </small>
          </div>
          {signIn.error?.problem.code === 'unauthorized' ? (
            <Notice tone="bad" title="The host does not accept this token" />
          ) : (
            <Failed error={signIn.error} />
          )}
          <button type="submit" className="primary" aria-busy={signIn.isPending}>
            Sign in
          </button>
        </Form>
      </div>
    </main>
  );
}
