/** The read path: serve `max(reading, floor)`. */
import { standingFloor } from '../policy/floor.ts';
import { membersOf, restartTimers } from '../policy/ledger.ts';
import type { GroupId } from '../policy/model.ts';
import { isRecreated } from '../policy/reconcile.ts';
import { serveUnconfirmed } from '../policy/verdict.ts';
import { attemptWithin, type Group } from './groups.ts';
import { LIMITS } from '../lib/limits.ts';
import { takeIn } from './listings.ts';
import { budget, type Pipeline } from './pipeline.ts';
import type { Call, Correction, ReadIntent, Reading, Reply } from './provider.ts';
import type { Fetched } from './relay.ts';
import { waitAtMost } from '../lib/clock.ts';

/** How much of the caller's time the cloud gets before a fallback answers. */
const CLOUD_SHARE = 0.8;

interface Sighting {
  readonly reading: Reading;
  readonly group: Group;
}

export async function read(pipeline: Pipeline, call: Call, intent: ReadIntent): Promise<Reply> {
  const { groups, surveyor, provider } = pipeline;
  const started = groups.tick();
  const fetching = pipeline.relay.read(call, intent);
  const standIn = intent.fallback && (await fallBack(pipeline, call, intent.fallback, fetching));
  if (standIn) return standIn;
  const { reply, parsed, fresh } = await fetching;
  if (!parsed) return reply;
  if (fresh) pipeline.lastCall = call;
  try {
    const due = fresh ? (parsed.listings ?? []).flatMap((listing) => takeIn(pipeline, listing, started) ?? []) : [];
    const sightings = (parsed.readings ?? []).map((reading) => ({ reading, group: groups.see(reading.group) }));
    const doubted = sightings.filter((sighting) => !agrees(sighting));
    // Asked for first, so that the censuses which this read waits for queue ahead of those which it does not.
    const confirming = doubted.length > 0 ? confirm(pipeline, call, doubted) : undefined;
    if (parsed.unlisted)
      due.push(
        ...sightings
          .map(({ group }) => group)
          .filter((group) => !attemptWithin(pipeline.clock, group, LIMITS.refreshMs)),
      );
    for (const group of due) void surveyor.request(group, provider.cloud(call), group.ledger.trusted);
    return serve(pipeline, sightings, confirming && (await confirming), { reply, parsed, fresh }) ?? reply;
  } catch (error) {
    if (pipeline.policy.mode === 'observe') return reply;
    throw error;
  }
}

/** The trusted target, if there is one and the cloud gives no reading in most of the caller's time. */
async function fallBack(
  { groups, clock, report }: Pipeline,
  call: Call,
  fallback: NonNullable<ReadIntent['fallback']>,
  fetching: Promise<Fetched>,
): Promise<Reply | undefined> {
  const group = groups.known(fallback.group);
  if (group?.ledger.trusted === undefined || !groups.enforces(group)) return undefined;
  let answered = false;
  const settled = fetching.then(
    ({ parsed }) => (answered = parsed !== undefined),
    () => {},
  );
  await (call.deadline === undefined
    ? settled
    : waitAtMost(clock, (call.deadline - clock.now()) * CLOUD_SHARE, settled));
  const { ledger } = group;
  if (answered || ledger.trusted === undefined) return undefined;
  const floor = standingFloor(ledger, groups.world(group));
  const served = Math.max(ledger.trusted, floor);
  report({ type: 'reading', group: group.name, outcome: 'corrected', reported: undefined, served, floor });
  return fallback.reply(served);
}

function agrees({ group: { ledger }, reading: { size, identity } }: Sighting): boolean {
  return size !== undefined && size === ledger.trusted && !isRecreated(ledger, identity);
}

/** Returns the groups whose trusted target a census has confirmed in time. */
async function confirm(pipeline: Pipeline, call: Call, doubted: readonly Sighting[]): Promise<Set<Group>> {
  const { surveyor, provider, policy, clock } = pipeline;
  const cloud = provider.cloud(call);
  const confirmed = new Set<Group>();
  const check = async ({ group, reading: { size, identity } }: Sighting): Promise<void> => {
    const recent = attemptWithin(pipeline.clock, group, policy.cacheTtl);
    const reusable = recent && recent.reading === size && !isRecreated(group.ledger, identity);
    if (!(reusable ? recent.succeeded : await surveyor.request(group, cloud, size))) return;
    confirmed.add(group);
    // Probes can only lower the floor, so they are worth waiting for only while it stands above the reading.
    if (group.ledger.trusted !== group.census?.reading) await surveyor.probed(group);
  };
  const lowestFirst = doubted.toSorted((a, b) => (a.reading.size ?? 0) - (b.reading.size ?? 0));
  await waitAtMost(clock, budget(pipeline, call, LIMITS.readWaitMs), Promise.all(lowestFirst.map(check)));
  return confirmed;
}

/** Reports every reading, and returns the corrected reply if one needs correcting. */
function serve(
  pipeline: Pipeline,
  sightings: readonly Sighting[],
  confirmed: Set<Group> | undefined,
  { parsed, fresh }: Fetched,
): Reply | undefined {
  const { groups, provider, report } = pipeline;
  const corrections = new Map<GroupId, Correction>();
  for (const { group, reading } of sightings) {
    const { group: id, size: reported } = reading;
    const world = groups.world(group);
    const { ledger } = group;
    const enforcing = groups.enforces(group);
    const trusting = ledger.trusted !== undefined && (reported === ledger.trusted || confirmed?.has(group));
    const size = trusting ? ledger.trusted : serveUnconfirmed(ledger, reported, world);
    if (size === undefined) {
      if (!enforcing) continue;
      const message = `capacity-guard has no usable size for ${group.name}: the cloud reports none and a census failed`;
      return provider.refusal({ kind: 'unverifiable', message, group: id });
    }

    const wrong = size !== reported;
    if (wrong && enforcing) corrections.set(id, { size, members: membersOf(ledger) });
    if (group.overruled && fresh && reported === ledger.trusted) {
      group.overruled = false;
      groups.update(group, restartTimers(ledger));
    }
    const served = enforcing ? size : reported;
    const last = group.lastRead;
    const changed = !last || last.reported !== reported || last.served !== served || last.confirmed !== size;
    if (changed && (fresh || wrong)) group.lastRead = { reported, served, confirmed: size };
    report({
      type: 'reading',
      group: group.name,
      outcome: wrong ? (enforcing ? 'corrected' : 'would_correct') : 'accepted',
      reported,
      served,
      floor: standingFloor(ledger, world),
      evidence: wrong && trusting ? group.evidence : undefined,
    });
  }
  return corrections.size > 0 ? parsed?.patch?.(corrections) : undefined;
}
