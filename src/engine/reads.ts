/** The read path: each size and list in a reply becomes an event, and the reply gets the sizes that are served. */
import { waitAtMost } from '../lib/clock.ts';
import { causeOf } from '../lib/errors.ts';
import type { GroupId } from '../control/facts.ts';
import { enforces, onlyObserves } from '../control/mode.ts';
import { standsForCensus } from '../control/questions.ts';
import { counted } from '../kernel/ledger.ts';
import { type Exhibit, follow } from './disagreements.ts';
import type { Group } from './groups.ts';
import type { Call, Correction, Listing, ReadIntent, Reading, Reply } from './provider.ts';
import type { Fetched } from './relay.ts';
import type { EffectOf, Engine } from './runner.ts';

/** How much of the caller's time the cloud gets before a fallback answers. */
const CLOUD_SHARE = 0.8;
/** The first of these headers that a reply has names it to the cloud's support. */
const REQUEST_IDS = ['x-amzn-requestid', 'x-ms-request-id', 'x-ms-correlation-request-id', 'audit-id', 'x-request-id'];

export async function read(engine: Engine, call: Call, intent: ReadIntent): Promise<Reply> {
  const { groups, runner, provider, policy } = engine;
  const started = groups.tick();
  const fetching = engine.relay.read(call, intent);
  const standIn = intent.fallback && (await fallBack(engine, call, intent.fallback, fetching));
  if (standIn) return standIn;
  const { reply, parsed, fresh } = await fetching;
  if (!parsed) return reply;
  if (fresh) engine.lastCall = call;

  const corrections = new Map<GroupId, Correction>();
  const see = (id: GroupId): Group => Object.assign(groups.see(id), { via: call });
  const serve = async ({ group: id, size: reading, identity }: Reading): Promise<Reply | undefined> => {
    const group = see(id);
    const seen = { reading, identity, fresh, unlisted: parsed.unlisted, deadline: call.deadline ?? Infinity };
    const awaitsDelete = counted(group.state.ledger).some(({ deleteSent }) => deleteSent);
    const served = await runner.read(group, (id) => ({ type: 'size-read', call: id, ...seen }));
    const { size, enforced } = served;
    const exhibit = (): Exhibit => ({
      call: causeOf(`${call.method} ${call.path.split('?', 1)[0]}`),
      requestId: REQUEST_IDS.flatMap((name) => reply.headers[name] ?? []).map(causeOf)[0],
      quote: parsed.quote?.(id),
    });
    // A reading from before a write may fall short of that write's instances, and still have been right.
    const running = fresh && !isOutdated(group, started) ? served.running : 0;
    // A delete that lands while the size is being read leaves that reading too high, though it was right.
    const overtaken = (awaitsDelete || isOutdated(group, started)) && (reading ?? 0) > (size ?? Infinity);
    reportReading(engine, group, overtaken ? size : reading, { ...served, running }, fresh ? exhibit : undefined);
    if (!enforced || (size !== undefined && size === reading)) return undefined;
    if (size !== undefined) return void corrections.set(id, { size, members: counted(group.state.ledger) });
    const message = `capacity-guard has no usable size for ${group.name}: the cloud reports none and a census failed`;
    return provider.refusal({ kind: 'unverifiable', message, group: id });
  };
  try {
    const listings = (fresh ? (parsed.listings ?? []) : []).map((listing) => ({ listing, group: see(listing.group) }));
    for (const { group, listing } of listings) {
      const usable = listing.census && !isOutdated(group, started) && standsForCensus(listing.census, group.state);
      group.offered = usable ? listing.census : undefined;
    }
    // In this order, so that the censuses which this read needs most are the first to be asked for.
    const serving = (parsed.readings ?? []).toSorted((a, b) => (a.size ?? 0) - (b.size ?? 0)).map(serve);
    for (const { group, listing } of listings) {
      noteList(engine, group, listing, started);
      group.offered = undefined;
    }
    const answers = await Promise.all(serving);
    return answers.find(Boolean) || (corrections.size > 0 && parsed.patch?.(corrections)) || reply;
  } catch (error) {
    if (onlyObserves(policy)) return reply;
    throw error;
  }
}

/** Joins the pages of a list, since only a whole one can show that an instance is absent. */
function noteList({ runner }: Engine, group: Group, { page, instances }: Listing, started: number): void {
  const { first = true, last = true } = page ?? {};
  const pages = first ? { started, instances: new Map() } : group.pages;
  for (const instance of instances) pages?.instances.set(instance.id, instance);
  group.pages = last ? undefined : pages;
  const whole = last && pages !== undefined && !isOutdated(group, pages.started);
  const shown = whole ? [...pages.instances.values()] : instances;
  runner.tell(group, { type: 'list-seen', instances: shown, whole, outdated: isOutdated(group, started) });
}

/** Whether a write to the group has been in flight since a read was `started`. */
function isOutdated({ sending, written }: Group, started: number): boolean {
  return sending > 0 || written > started;
}

/** The size that the guard holds, if it has one and the cloud gives no reading in most of the caller's time. */
async function fallBack(
  engine: Engine,
  { deadline }: Call,
  fallback: NonNullable<ReadIntent['fallback']>,
  fetching: Promise<Fetched>,
): Promise<Reply | undefined> {
  const { groups, runner, clock, policy } = engine;
  const group = groups.known(fallback.group);
  if (group?.state.trusted === undefined || !enforces(policy, group.state, clock.now())) return undefined;
  let answered = false;
  const settled = fetching.then(({ parsed }) => (answered = parsed !== undefined)).catch(() => {});
  await (deadline === undefined ? settled : waitAtMost(clock, (deadline - clock.now()) * CLOUD_SHARE, settled));
  if (answered) return undefined;
  const served = await runner.read(group, (call) => ({ type: 'read-failed', call }));
  reportReading(engine, group, undefined, served, undefined);
  return served.size === undefined ? undefined : fallback.reply(served.size);
}

/** Only a reply that has just come from the cloud has an `exhibit`. */
function reportReading(
  { report, clock }: Engine,
  group: Group,
  reported: number | undefined,
  { size, enforced, confirmed, floor, running, held }: EffectOf<'serve'>,
  exhibit: (() => Exhibit) | undefined,
): void {
  if (size === undefined) return;
  const differs = size !== reported && !held;
  const wrong = differs && (reported ?? 0) < running;
  const served = enforced ? size : reported;
  if (exhibit || differs) group.lastRead = { reported, served, correcting: differs };
  const outcome = differs ? (enforced ? 'corrected' : 'would_correct') : held ? 'protected' : 'accepted';
  const evidence = differs && confirmed ? group.evidence : undefined;
  report({ type: 'reading', group: group.name, outcome, reported, served, floor: floor.size, wrong, evidence });
  if (held) return void (group.disagreement = undefined);
  const event = follow(group, { reported, held: size, enforced, wrong }, clock.now(), exhibit);
  if (event) report(event);
}
