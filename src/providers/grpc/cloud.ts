/** The guard's own questions to the provider. The interface has no way to probe one instance. */
import type { Census, GroupId, InstanceId } from '../../control/facts.ts';
import { causeOf } from '../../lib/errors.ts';
import { type Ask, type Cloud, GroupNotFound, type Headers, Throttled } from '../../engine/provider.ts';
import type { Channel, SendOptions } from '../../transport/grpc-channel.ts';
import { CODE, codeOf, frame, GRPC_HEADERS, GrpcError, messageOf, metadataOf } from '../../transport/grpc.ts';
import type { Memberships } from './memberships.ts';
import { groupRequest, nodeRequest, readInstances, readOwner, readSize, SERVICE } from './messages.ts';

/** After these, the call may have been carried out, or may succeed if it is sent again. */
export const INCONCLUSIVE: readonly number[] = [
  CODE.cancelled,
  CODE.deadlineExceeded,
  CODE.internal,
  CODE.unavailable,
  CODE.dataLoss,
];

/** Sends a read with a caller's metadata, which may hold its credentials. Resolves with the message of an OK reply. */
export async function query(
  channel: Channel,
  caller: Headers,
  [method, request]: readonly [string, Uint8Array],
  limit: Omit<SendOptions, 'repeatable'>,
): Promise<Buffer> {
  const headers = { ...metadataOf(caller, /^grpc-/), ...GRPC_HEADERS };
  const call = { path: SERVICE + method, headers, body: frame(request) };
  const reply = await channel.send(call, { ...limit, repeatable: true });
  if (codeOf(reply) === CODE.resourceExhausted) throw new Throttled(0);
  if (codeOf(reply) !== CODE.ok) throw new GrpcError(codeOf(reply), `${method} failed with ${causeOf(reply.reason)}`);
  return messageOf(reply);
}

export function grpcCloud(channel: Channel, caller: Headers, memberships: Memberships): Cloud {
  return {
    async census(group: GroupId, ask: Ask): Promise<Census> {
      const get = (method: string): Promise<Buffer> =>
        ask((signal) => query(channel, caller, [method, groupRequest(group)], { signal }));
      // Side by side, because the census and the write share one deadline.
      const [size, list] = await Promise.all([get('NodeGroupTargetSize'), get('NodeGroupNodes')]).catch(
        explainNotFound,
      );
      const instances = readInstances(list);
      memberships.listed(group, instances);
      // Some providers list an instance that they could not create beside the target, and not within it.
      const units = instances.filter(({ failed }) => failed).length;
      return { reading: readSize(size), instances, surge: [{ units, why: 'failed' }] };
    },

    async owners(ids: readonly InstanceId[], ask: Ask): Promise<Map<InstanceId, GroupId | undefined>> {
      const owners = new Map<InstanceId, GroupId | undefined>();
      for (const id of ids) {
        const recent = memberships.recentOwner(id);
        const request = ['NodeGroupForNode', nodeRequest(id)] as const;
        const reply = !recent && (await ask((signal) => query(channel, caller, request, { signal }).catch(declined)));
        if (recent || reply) owners.set(id, reply ? readOwner(reply) : recent?.group);
      }
      return owners;
    },
  };
}

/** The protocol fixes no code for an unknown group. The autoscaler's example provider sends `Unknown`, with these words. */
function explainNotFound(error: unknown): never {
  const isUnknownGroup =
    error instanceof GrpcError && (error.code === CODE.notFound || /NodeGroup .*, not found/.test(error.message));
  throw isUnknownGroup ? new GroupNotFound(error.message) : error;
}

/** Many providers answer with an error for a node of another cloud. Asking again would not help. */
function declined(error: unknown): undefined {
  if (error instanceof GrpcError && !INCONCLUSIVE.includes(error.code)) return undefined;
  throw error;
}
