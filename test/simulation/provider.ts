/** A provider with no wire: calls and replies carry the simulation's own objects. */
import type { Ask, Call, Cloud, Intent, Provider, Reply } from '../../src/engine/provider.ts';
import { Throttled } from '../../src/engine/provider.ts';
import { Busy } from './api.ts';
import type { Audit } from './audit.ts';
import type { Answer, Op } from './cloud.ts';
import { censusOf, endsIn, instanceOf, PROBES } from './facts.ts';
import type { Stage } from './stage.ts';
import type { World } from './world.ts';

const GROUP = 'pool';
const EMPTY = Buffer.alloc(0);
const LOWERS = { azure: 'per-instance', aws: 'per-name', grpc: 'from-reading', 'cluster-api': 'never' } as const;

export const callOf = (op: Op) => ({
  method: '',
  path: '',
  origin: '',
  headers: {},
  body: EMPTY,
  gone: () => false,
  op,
});
const opOf = (call: Call) => (call as ReturnType<typeof callOf>).op;
const replyOf = (answer: Answer) => ({ status: 200, headers: {}, body: EMPTY, answer });
export const answerOf = (reply: Reply) => (reply as ReturnType<typeof replyOf>).answer;

/** `alive`: whether the guard that this serves still runs. `onSent` hears of each call that reaches the cloud. */
export function providerOf(
  stage: Stage,
  audit: Audit,
  alive: () => boolean,
  onSent: (op: Op, answer?: Answer) => void,
): Provider {
  const { world, cloud, told } = stage;
  const { flavour, hasProbes } = world.traits;
  const questions = questionsOf(stage, audit, alive);
  return {
    classify: (call) => intentOf(opOf(call), world),
    concerns: () => () => true,
    async send(call) {
      const op = opOf(call);
      if (!alive()) throw new Error('killed');
      told.sent(op);
      stage.deletes.sent(op);
      await cloud.travel();
      let answer: Answer | undefined;
      try {
        answer = cloud.answer(op);
      } finally {
        onSent(op, answer);
      }
      if (!alive()) throw new Error('killed');
      told.size(answer.size);
      told.list(answer.rows ?? []);
      audit.listed(answer.rows ?? []);
      told.ended(op);
      return replyOf(answer);
    },
    outcome(reply, call) {
      if (answerOf(reply).outcome !== 'passes') return answerOf(reply).outcome === 'error' ? 'unknown' : 'rejected';
      return flavour === 'azure' && opOf(call).do === 'delete' ? 'pending' : 'accepted';
    },
    refusal: ({ kind }) => replyOf({ outcome: kind === 'refused' || kind === 'unverifiable' ? kind : 'error' }),
    cloud: () => questions,
    budget: flavour === 'aws' ? { burst: 20, perSecond: 4 } : { burst: 100, perSecond: 10 },
    ...(hasProbes && { probeBatch: flavour === 'aws' ? 50 : 1 }),
    ...(flavour === 'aws' && { raise: (_like: Call, _group: string, to: number) => callOf({ do: 'set', to }) }),
    protect: (_like, _group, ids) => callOf({ do: 'protect', ids }),
    evictionsShrink: flavour === 'azure' || flavour === 'grpc',
    drainsOnDelete: flavour === 'cluster-api',
    locate: () => undefined,
    nameOf: (group) => group,
    close: async () => {},
  };
}

function questionsOf({ world, api, cloud, told }: Stage, audit: Audit, alive: () => boolean): Cloud {
  const put = <T>(ask: Ask, question: () => T) =>
    ask(async () => {
      await cloud.travel();
      if (!alive()) throw new Error('killed');
      try {
        return question();
      } catch (error) {
        throw error instanceof Busy ? new Throttled(5000) : error;
      }
    });
  const size = () => ({ reading: api.reading(), target: world.target, launched: world.vms.length });
  const probe = (id: string) => {
    const state = api.probe(id);
    told.probed(id, state);
    world.note(`  probe of ${id}: ${state}`);
    return PROBES[state];
  };
  return {
    async census(_group, ask, forWrite) {
      const early = world.traits.flavour === 'aws' ? undefined : await put(ask, size);
      return put(ask, () => {
        const [sized, rows] = [early ?? size(), api.list()];
        const census = censusOf(world, sized.reading, rows, forWrite);
        const surge = census.surge.reduce((sum, { units }) => sum + units, 0);
        audit.listed(rows);
        told.tookCensus({ ...sized, rows, surge }, forWrite);
        const listed = census.instances.map(({ id, status }) => (/counts|next/.test(status) ? id : `${id}(${status})`));
        world.note(`  census: size ${sized.reading}, surge ${surge}, list ${listed.join(' ')}`);
        return census;
      });
    },
    probe: (_group, ids, ask) => put(ask, () => ids.map(probe)),
    ...(world.traits.flavour === 'aws' && { whyEnded: (_group, _ids, ask) => put(ask, () => endsIn(world)) }),
  };
}

function intentOf(op: Op, { traits, vms }: World): Intent {
  switch (op.do) {
    case 'set':
      return { kind: 'set', group: GROUP, size: op.to };
    case 'add':
      return {
        kind: 'add',
        group: GROUP,
        delta: op.by,
        rewrite: (cut) => callOf({ ...op, by: 'delta' in cut ? cut.delta : NaN }),
      };
    case 'delete': {
      const rewrite = (cut: any) => callOf({ ...op, ids: cut.ids, keepsTarget: cut.lowers === 'never' });
      return { kind: 'delete', group: GROUP, ids: op.ids, lowers: LOWERS[traits.flavour], rewrite };
    }
    case 'protect':
      return { kind: 'protect', group: GROUP, instances: op.ids };
    case 'mark':
      return { kind: 'pick', ids: [instanceOf(vms[op.machine]!, traits).id] };
    case 'unmark': {
      const vm = vms[op.machine]!;
      return vm.mark
        ? { kind: 'unmark', instance: { ...instanceOf(vm, traits), status: 'counts' } }
        : { kind: 'harmless' };
    }
    default:
      return {
        kind: 'read',
        cacheKey: traits.flavour === 'cluster-api' ? undefined : op.do,
        parse(reply) {
          const answer = answerOf(reply);
          const instances = answer.rows?.map((row) => instanceOf(row, traits));
          return {
            readings: op.do === 'read' ? [{ group: GROUP, size: answer.size }] : [],
            listings: instances ? [{ group: GROUP, instances }] : [],
            unlisted: traits.flavour === 'cluster-api',
            patch: (corrections) => replyOf({ ...answer, size: corrections.get(GROUP)!.size }),
          };
        },
      };
  }
}
