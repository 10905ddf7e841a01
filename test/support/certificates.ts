import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import type { Project } from './project.ts';

export const SERVER_NAME = 'server.riser.test';

/** A new authority, with a certificate for a server and one for a client, in files such as `client.crt` and `ca.key`. */
export function makeCertificates(folder: Project, serverName = `DNS:${SERVER_NAME}`) {
  const make = (name: string, ...more: string[]) => {
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', `${name}.key`];
    const args = ['req', '-x509', ...key, '-days', '2', '-subj', `/CN=${name}`, '-out', `${name}.crt`, ...more];
    execFileSync('openssl', args, { cwd: folder.dir, stdio: 'pipe' });
    const read = (extension: string) => readFileSync(folder.path(`${name}.${extension}`), 'utf8');
    return { cert: read('crt'), key: read('key') };
  };
  const signed = ['-CA', 'ca.crt', '-CAkey', 'ca.key', '-addext', 'basicConstraints=critical,CA:FALSE'];
  return {
    ca: make('ca').cert,
    server: make('server', ...signed, '-addext', `subjectAltName=${serverName}`),
    client: make('client', ...signed),
    stranger: make('stranger'),
  };
}
