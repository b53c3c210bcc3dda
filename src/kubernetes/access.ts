/** Requests in RBAC's terms, and the errors that the API server answers them with. */
import { causeOf } from '../lib/errors.ts';
import type { Reply } from '../engine/provider.ts';
import { parseJson, textAt } from '../transport/json.ts';

const VERBS: Record<string, string> = { POST: 'create', PUT: 'update', PATCH: 'patch', DELETE: 'delete' };
const PATH = /^\/(?:api|apis\/[^/]+)\/[^/]+\/(?:namespaces\/[^/]+\/)?([^/?]+)(\/[^/?]+)?(\/[^/?]+)?/;

export interface Access {
  readonly verb: string;
  /** Such as `nodes` or `machinesets/scale`. */
  readonly resource: string;
}

export function accessOf(method: string, path: string): Access {
  const [, resource = path, name, subresource = ''] = PATH.exec(path) ?? [];
  const reading = /[?&]watch=true/.test(path) ? 'watch' : name ? 'get' : 'list';
  return { verb: VERBS[method] ?? reading, resource: resource + subresource };
}

export class ApiError extends Error {
  constructor(
    { verb, resource }: Access,
    readonly status: number,
    detail: string,
    readonly retryAfterMs?: number,
  ) {
    super(`cannot ${verb} ${resource}: ${status} ${causeOf(detail)}`.trim());
  }
}

/** The HTTP status behind an error from the client, if the API server gave one. */
export function statusOf(error: unknown): number | undefined {
  return error instanceof ApiError ? error.status : undefined;
}

/** For `catch`: an object that is not there is undefined. */
export function unlessMissing(error: unknown): undefined {
  if (statusOf(error) !== 404) throw error;
}

/** The message of a `Status` reply, or nothing. */
export function detailOf({ body }: Pick<Reply, 'body'>): string {
  try {
    return textAt(parseJson(body, 'the reply'), 'message') ?? '';
  } catch {
    return '';
  }
}
