/** The guard's own questions to the provider. The interface has no way to probe one instance. */
import type { Census, GroupId } from '../../policy/facts.ts';
import { causeOf } from '../../lib/errors.ts';
import type { Cloud, Headers } from '../../engine/provider.ts';
import type { Channel, SendOptions } from '../../transport/grpc-channel.ts';
import { CODE, codeOf, frame, GRPC_HEADERS, messageOf, metadataOf } from '../../transport/grpc.ts';
import type { Memberships } from './memberships.ts';
import { groupRequest, readInstances, readSize, SERVICE } from './messages.ts';

/** Resolves with the message of an OK reply. */
export type Ask = (method: string, request: Uint8Array, limit?: Omit<SendOptions, 'repeatable'>) => Promise<Buffer>;

/** Asks with a caller's metadata, which may hold its credentials. */
export function askingAs(channel: Channel, caller: Headers): Ask {
  return async (method, request, limit) => {
    const headers = { ...metadataOf(caller, /^grpc-/), ...GRPC_HEADERS };
    const reply = await channel.send(
      { path: SERVICE + method, headers, body: frame(request) },
      { ...limit, repeatable: true },
    );
    if (codeOf(reply) !== CODE.ok) throw new Error(`${method} failed with ${causeOf(reply.reason)}`);
    return messageOf(reply);
  };
}

export function grpcCloud(ask: Ask, memberships: Memberships): Cloud {
  return {
    async census(group: GroupId, signal: AbortSignal): Promise<Census> {
      const request = groupRequest(group);
      // Side by side, because the census and the write share one deadline.
      const [size, list] = await Promise.all([
        ask('NodeGroupTargetSize', request, { signal }),
        ask('NodeGroupNodes', request, { signal }),
      ]);
      const instances = readInstances(list);
      memberships.listed(group, instances);
      return { reading: readSize(size), instances, surge: [] };
    },
  };
}
