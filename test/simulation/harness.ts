/** Joins the real pipeline to a simulated world: a provider with no wire, a witness and a store. */
import { NO_NODES, type Probe } from '../../src/policy/model.ts';
import { Guard } from '../../src/engine/guard.ts';
import type { Ledgers, Policy } from '../../src/engine/ports.ts';
import { type Call, type Cloud, type Intent, type Provider, type Reply, Throttled } from '../../src/engine/provider.ts';
import { type Checker, CONFIRM_MS, DELETE_LAG_MS, SETTLE_MS } from './checker.ts';
import type { Random, VirtualClock } from './time.ts';
import { Busy, type Row, type World } from './world.ts';

export type Op =
  { do: 'read' | 'list' } | { do: 'set'; to: number } | { do: 'add'; by: number } | { do: 'delete'; ids: string[] };

export interface Answer {
  outcome: 'passes' | 'refused' | 'deferred' | 'unverifiable' | 'error';
  size?: number | undefined;
  rows?: Row[];
}

const GROUP = 'pool';
const EMPTY = Buffer.alloc(0);
const POLICY: Policy = {
  mode: 'enforce',
  onUnverifiable: 'refuse',
  cacheTtl: 5000,
  staleFor: 0,
  confirmAfter: CONFIRM_MS,
  settle: SETTLE_MS,
  passthrough: [],
  restoreLateLaunches: false,
};
const PROBES: Record<Row['state'], Probe> = {
  starting: 'present',
  running: 'present',
  leaving: 'leaving',
  gone: 'gone',
};

const callOf = (op: Op) => ({ method: '', path: '', origin: '', headers: {}, body: EMPTY, gone: () => false, op });
const opOf = (call: Call) => (call as ReturnType<typeof callOf>).op;
const replyOf = (status: number, answer: Answer) => ({ status, headers: {}, body: EMPTY, answer });
const answerOf = (reply: Reply) => (reply as ReturnType<typeof replyOf>).answer;
const instancesOf = (rows: Row[]) => rows.map(({ id, state }) => ({ id, weight: 1, leaving: state === 'leaving' }));

export class Harness {
  guard: Guard | undefined;
  private saved: Ledgers | undefined;
  private lastOutcome = '';

  constructor(
    private readonly world: World,
    private readonly checker: Checker,
    private readonly clock: VirtualClock,
    private readonly random: Random,
  ) {}

  async ask(op: Op): Promise<Answer> {
    if (!this.guard) return this.send(op).then(answerOf, () => ({ outcome: 'error' }));
    const answer = answerOf(await this.guard.handle(callOf(op)));
    return answer.outcome === 'refused' && this.lastOutcome === 'deferred' ? { outcome: 'deferred' } : answer;
  }

  /** Starts a guard. One that was running is cut off, as if killed. */
  boot() {
    const { world, clock } = this;
    const alive = () => this.guard === guard;
    let [loaded, due] = [false, false];
    const nodes = {
      stateOf(id: string) {
        const { node } = world.vms[Number(id.slice(2))]!;
        return node === 'none' ? undefined : node === 'ready' ? ('vouches' as const) : ('down' as const);
      },
      vouched: () =>
        world.vms.filter(({ node }) => world.traits.flavour === 'azure' && node === 'ready').map(({ id }) => id),
    };
    const guard: Guard = new Guard({
      policy: POLICY,
      clock,
      provider: this.provider(alive),
      witness: { ready: async () => {}, nodes: () => (world.traits.witness ? nodes : NO_NODES) },
      store: {
        load: async () => (loaded ? undefined : ((loaded = true), this.saved)),
        changed: (current) => {
          if (due || !world.traits.saves) return;
          due = true;
          clock.after(1000, () => {
            due = false;
            if (alive()) this.saved = current();
          });
        },
      },
      report: (event) => event.type === 'write' && (this.lastOutcome = event.outcome),
    });
    this.guard = guard;
  }

  private travel() {
    return this.clock.sleep(this.random.between(10, 300));
  }

  private async send(op: Op): Promise<Reply> {
    await this.travel();
    const { world, checker, random } = this;
    const { flavour, honest } = world.traits;
    if (op.do === 'read' || op.do === 'list') {
      const size = op.do === 'read' ? world.reading() : undefined;
      const rows = op.do === 'list' || flavour === 'aws' ? world.list().rows : undefined;
      checker.sawReading(size);
      if (rows) checker.sawList(rows);
      return replyOf(200, { outcome: 'passes', size, rows });
    }
    if (op.do === 'set' || op.do === 'add') checker.sawAsked(op);
    if (op.do === 'delete') checker.sawNamed(op.ids);
    // A server error leaves it open whether the cloud acted.
    const failed = !honest && random.chance(0.04);
    if (!failed || random.chance(0.5)) this.act(op);
    return failed ? replyOf(500, { outcome: 'error' }) : replyOf(200, { outcome: 'passes' });
  }

  private act(op: Op) {
    const { world, checker, random } = this;
    const how = { guarded: this.guard !== undefined, relative: world.traits.flavour === 'grpc' };
    if (op.do === 'set') checker.write(op.to, how);
    if (op.do === 'add') checker.write((world.believed() ?? 0) + op.by, how);
    if (op.do !== 'delete') return;
    const raw = world.believed() ?? 0;
    const remove = () => world.resize(world.target - world.deleteNamed(op.ids));
    if (how.relative) {
      world.deleteNamed(op.ids);
      checker.write(raw - op.ids.length, { ...how, deleting: true });
    } else if (world.traits.flavour === 'aws') remove();
    else if (random.chance(0.08)) world.note('the delete will fail');
    else this.clock.after(random.chance(0.7) ? 0 : random.between(0, DELETE_LAG_MS), remove);
  }

  private provider(alive: () => boolean): Provider {
    const { world, checker } = this;
    const { flavour } = world.traits;
    const own = async <T>(ask: () => T) => {
      await this.travel();
      if (!alive()) throw new Error('killed');
      try {
        return ask();
      } catch (error) {
        throw error instanceof Busy ? new Throttled(5000) : error;
      }
    };
    const probe = (id: string) => {
      const state = world.probe(id);
      checker.sawProbe(id, state);
      return PROBES[state];
    };
    const cloud: Cloud = {
      async census() {
        const ask = () => [world.reading(), world.target] as const;
        const early = flavour === 'aws' ? undefined : await own(ask);
        return own(() => {
          const [reading, truth] = early ?? ask();
          const { rows, surge } = world.list();
          checker.sawCensus(reading, reading !== truth || reading !== world.target, rows, surge);
          return { reading, surge, instances: instancesOf(rows) };
        });
      },
      ...(flavour !== 'grpc' && {
        probes: { batch: flavour === 'aws' ? 50 : 1, ask: (_, ids) => own(() => ids.map(probe)) },
      }),
    };
    return {
      classify: (call) => intentOf(opOf(call), flavour),
      send: (call) => this.send(opOf(call)),
      outcome: ({ status }, call) =>
        status >= 500 ? 'unknown' : flavour === 'azure' && opOf(call).do === 'delete' ? 'pending' : 'accepted',
      refusal: ({ kind }) => replyOf(400, { outcome: kind === 'refused' || kind === 'unverifiable' ? kind : 'error' }),
      cloud: () => cloud,
      locate: () => undefined,
      nameOf: (group) => group,
      close: async () => {},
    };
  }
}

function intentOf(op: Op, flavour: string): Intent {
  if (op.do === 'set') return { kind: 'resize', group: GROUP, size: { to: op.to } };
  if (op.do === 'add')
    return { kind: 'resize', group: GROUP, size: { by: op.by }, clamp: (by) => callOf({ do: 'add', by }) };
  if (op.do === 'delete')
    return { kind: 'delete', group: GROUP, ids: op.ids, shrinks: true, relative: flavour === 'grpc' };
  return {
    kind: 'read',
    cacheKey: op.do,
    parse(reply) {
      const answer = answerOf(reply);
      return {
        readings: op.do === 'read' ? [{ group: GROUP, size: answer.size }] : [],
        listings: answer.rows ? [{ group: GROUP, instances: instancesOf(answer.rows) }] : [],
        patch: (corrections) => replyOf(200, { ...answer, size: corrections.get(GROUP)!.size }),
      };
    },
  };
}
