/**
 * Signature Version 4 for relayed calls. The SDK's signer, which signs the guard's own calls, is several times
 * slower. A test holds the two to the same result.
 */
import { createHmac, hash } from 'node:crypto';
import { posix } from 'node:path';
import type { Call, Headers } from '../../engine/provider.ts';
import { header } from '../../transport/headers.ts';
import { split } from '../../transport/target.ts';

export interface Keys {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string | undefined;
}

/** What all the signatures of one second have in common. */
interface Moment {
  readonly second: number;
  readonly keys: Keys;
  readonly time: string;
  readonly scope: string;
  readonly key: Buffer;
}

const ALGORITHM = 'AWS4-HMAC-SHA256';

export class Signer {
  private readonly region: string;
  private readonly host: string;
  private moment: Moment | undefined;

  constructor(region: string, host: string) {
    this.region = region;
    this.host = host;
  }

  /** The headers to send. Of the caller's only two go on, so that none can change what the checked parameters mean. */
  sign(
    { method, path, headers, body }: Pick<Call, 'method' | 'path' | 'headers' | 'body'>,
    keys: Keys,
    now: number,
  ): Headers {
    const { time, scope, key } = this.momentOf(Math.floor(now / 1000), keys);
    const digest = hash('sha256', body);
    // The signed ones, in the order of their names.
    const sent: Record<string, string | undefined> = {
      'content-type': header(headers, 'content-type')?.replace(/[ \t]+/g, ' '),
      host: this.host,
      'x-amz-content-sha256': digest,
      'x-amz-date': time,
      'x-amz-security-token': keys.sessionToken || undefined,
    };
    let [names, lines] = ['', ''];
    for (const name in sent) {
      if (!sent[name]) continue;
      names += names ? `;${name}` : name;
      lines += `${name}:${sent[name]}\n`;
    }
    const request = `${method}\n${canonicalTarget(path)}\n${lines}\n${names}\n${digest}`;
    const signature = createHmac('sha256', key)
      .update(`${ALGORITHM}\n${time}\n${scope}\n${hash('sha256', request)}`)
      .digest('hex');
    sent.authorization = `${ALGORITHM} Credential=${keys.accessKeyId}/${scope}, SignedHeaders=${names}, Signature=${signature}`;
    sent['user-agent'] = header(headers, 'user-agent');
    return sent;
  }

  private momentOf(second: number, keys: Keys): Moment {
    if (this.moment?.second === second && this.moment.keys === keys) return this.moment;
    const time = new Date(second * 1000).toISOString().replace(/[-:]|\.000/g, '');
    const scope = `${time.slice(0, 8)}/${this.region}/autoscaling/aws4_request`;
    const derive = (key: Buffer, part: string): Buffer => createHmac('sha256', key).update(part).digest();
    const key = scope.split('/').reduce(derive, Buffer.from(`AWS4${keys.secretAccessKey}`));
    return (this.moment = { second, keys, time, scope, key });
  }
}

/** The path on one line, and the sorted query on the next. */
function canonicalTarget(target: string): string {
  if (target === '/') return '/\n';
  const { path, query } = split(target);
  // The space sorts before every escaped character, so pairs go by key and then by value.
  const pairs = [...new URLSearchParams(query)].map(([key, value]) => `${escape(key)} ${escape(value)}`);
  return `${posix.normalize(path).split('/').map(escape).join('/')}\n${pairs.sort().join('&').replaceAll(' ', '=')}`;
}

function escape(text: string): string {
  return encodeURIComponent(text).replace(/[!'()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`);
}
