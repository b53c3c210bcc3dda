/** The certificate authority of HTTPS_PROXY mode. It can vouch for one host, and it outlives a restart. */
// The certificate library needs this loaded before it.
import '@abraham/reflection';
import { createPrivateKey, KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { dirname, join } from 'node:path';
import { AsnConvert } from '@peculiar/asn1-schema';
import * as asn from '@peculiar/asn1-x509';
import * as x509 from '@peculiar/x509';

export const CERTIFICATE_FILE = 'capacity-guard-ca.crt';
export const KEY_FILE = 'authority.pem';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const DAY_MS = 86_400_000;
/** The autoscaler loads its trust roots once, so the authority must outlast any pod. */
const LIFE_MS = 3650 * DAY_MS;

export interface Authority {
  readonly certificate: x509.X509Certificate;
  readonly key: KeyObject;
  /** It took the place of one that had expired or was made for another host. */
  readonly replaced: boolean;
}

/** Loads the authority for `host` from `folder`, or makes one and saves it there. */
export async function openAuthority(folder: string, host: string): Promise<Authority> {
  const file = join(folder, KEY_FILE);
  const saved = existsSync(file) ? parse(readFileSync(file, 'utf8'), file) : undefined;
  if (saved && serves(saved.certificate, host)) return saved;

  const keys = await generateKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: 'CN=capacity-guard authority',
    notBefore: new Date(Date.now() - DAY_MS),
    notAfter: new Date(Date.now() + LIFE_MS),
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.Extension(asn.id_ce_nameConstraints, true, nameConstraints(host)),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  const key = KeyObject.from(keys.privateKey);
  writeWhole(file, `${pemOf(key)}${certificate.toString()}\n`, 0o600);
  return { certificate, key, replaced: saved !== undefined };
}

/** Writes the certificate, without its key, for the autoscaler to trust. Returns the file. */
export function publish({ certificate }: Authority, folder: string): string {
  const file = join(folder, CERTIFICATE_FILE);
  writeWhole(file, `${certificate.toString()}\n`, 0o644);
  return file;
}

/** A server certificate and its key, as PEM. */
export async function issue(authority: Authority, host: string): Promise<{ cert: string; key: string }> {
  const { subject, notBefore, notAfter, publicKey } = authority.certificate;
  const keys = await generateKeys();
  const der = authority.key.export({ type: 'pkcs8', format: 'der' });
  const certificate = await x509.X509CertificateGenerator.create({
    subject: 'CN=capacity-guard',
    issuer: subject,
    notBefore,
    notAfter,
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', der, ALGORITHM, false, ['sign']),
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension([{ type: isIP(host) ? 'ip' : 'dns', value: host }]),
      await x509.AuthorityKeyIdentifierExtension.create(publicKey),
    ],
  });
  return { cert: certificate.toString(), key: pemOf(KeyObject.from(keys.privateKey)) };
}

function parse(pem: string, file: string): Authority {
  try {
    const [certificate, key] = [new X509Certificate(pem), createPrivateKey(pem)];
    if (!certificate.checkPrivateKey(key)) throw new Error('the key does not match the certificate');
    return { certificate: new x509.X509Certificate(certificate.toString()), key, replaced: false };
  } catch (error) {
    throw new Error(`${file} is damaged. Remove it, then restart the guard and the autoscaler`, { cause: error });
  }
}

function serves(certificate: x509.X509Certificate, host: string): boolean {
  const constraints = certificate.getExtension(asn.id_ce_nameConstraints)?.value ?? new ArrayBuffer(0);
  return (
    Buffer.from(constraints).equals(Buffer.from(nameConstraints(host))) && certificate.notAfter.getTime() > Date.now()
  );
}

/** Permits `host` alone. A kind of name that goes unmentioned is unconstrained, so both kinds are always covered. */
function nameConstraints(host: string): ArrayBuffer {
  const subtrees = (...names: Partial<asn.GeneralName>[]): asn.GeneralSubtrees =>
    new asn.GeneralSubtrees(names.map((name) => new asn.GeneralSubtree({ base: new asn.GeneralName(name) })));
  // No real name is under `invalid`. A permitted name takes in its subdomains unless they are excluded.
  const constraints = isIP(host)
    ? { permittedSubtrees: subtrees({ iPAddress: `${host}/${isIP(host) === 4 ? 32 : 128}` }, { dNSName: 'invalid' }) }
    : {
        permittedSubtrees: subtrees({ dNSName: host }),
        excludedSubtrees: subtrees({ dNSName: `.${host}` }, { iPAddress: '0.0.0.0/0' }, { iPAddress: '::/0' }),
      };
  return AsnConvert.serialize(new asn.NameConstraints(constraints));
}

function generateKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
}

function pemOf(key: KeyObject): string {
  return key.export({ type: 'pkcs8', format: 'pem' }).toString();
}

/** No reader ever sees half a file. */
function writeWhole(file: string, content: string, mode: number): void {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(`${file}.new`, content, { mode, flush: true });
  renameSync(`${file}.new`, file);
}
