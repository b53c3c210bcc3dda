import { readFileSync } from 'node:fs';
import { naming } from '../lib/errors.ts';

/** The PEM blocks in the file that a flag names, without whatever an editor put before them. */
export function readPem(flag: string, file: string | undefined): string | undefined {
  if (file === undefined) return undefined;
  const text = naming(flag, () => readFileSync(file, 'utf8'));
  const start = text.indexOf('-----BEGIN ');
  if (start < 0) throw new Error(`${flag}: ${file} is not a PEM file`);
  return text.slice(start);
}
