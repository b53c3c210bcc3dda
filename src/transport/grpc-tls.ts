/** Certificates from files, read again for each new connection so that a renewal needs no restart. */
import { X509Certificate } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { causeOf, naming } from '../lib/errors.ts';
import type { Log } from '../engine/ports.ts';
import { readPem } from './pem.ts';

export type Pems = Readonly<Record<'cert' | 'key' | 'ca', string | undefined>>;

/** Each file with the flag that names it. */
export type PemFiles = Readonly<Record<keyof Pems, readonly [flag: string, file: string | undefined]>>;

/** Throws if the files are unusable now. Later faults, such as a half-written renewal, keep the last good set. */
export function reloading(files: PemFiles, log: Log): () => Pems {
  const [[certFlag, cert], [keyFlag, key]] = [files.cert, files.key];
  if ((cert === undefined) !== (key === undefined)) throw new Error(`${certFlag} and ${keyFlag} must be set together`);
  const read = (): Pems => ({ cert: readPem(...files.cert), key: readPem(...files.key), ca: readPem(...files.ca) });
  const checked = (pems: Pems): Pems => {
    naming(files.ca[0], () => pems.ca && new X509Certificate(pems.ca));
    naming(`${certFlag} and ${keyFlag}`, () => createSecureContext(pems));
    return pems;
  };

  let current = checked(read());
  return () => {
    try {
      const next = read();
      if (JSON.stringify(next) === JSON.stringify(current)) return current;
      current = checked(next);
      log.info({ event: 'certificates-reloaded' }, `reloaded ${certFlag}, ${keyFlag} and ${files.ca[0]}`);
    } catch (error) {
      log.warn({ event: 'certificates-unusable' }, `keeping the previous certificates: ${causeOf(error)}`);
    }
    return current;
  };
}
