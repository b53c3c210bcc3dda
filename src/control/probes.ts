/** Which instances to ask the cloud about by id, and what the answers make of its list. */
import { type InstanceId, weightOf, type World } from './facts.ts';
import { type Look, type Member, membersOf, type Records } from './records.ts';

/** Where Nodes are a second source, this many denials are enough to trust the list about the rest. */
const SAMPLE = 3;

/** The cloud lacks it in every way that it can be asked. */
export function isDenied({ is, probe }: Member, { config }: World): boolean {
  return is === 'unlisted' && (probe === 'gone' || probe === 'unsupported' || config.probesAtOnce === 0);
}

/** Unconfirmed deletes come first, since a write may be waiting on them. */
export function wantedProbes(records: Records, trusted: number, world: World): InstanceId[] {
  if (world.config.probesAtOnce === 0) return [];
  const members = membersOf(records);
  const unlisted = members.filter(({ is, deleteSent }) => is === 'unlisted' && !deleteSent);
  const deleted = members.filter(({ deleteSent, probe }) => deleteSent && probe === undefined);
  // More instances may be alive than the trusted size allows for, so each answer can change the floor.
  const tooMany = weightOf(members.filter((member) => !isDenied(member, world))) > trusted;

  const sampled = (node: string | undefined): typeof unlisted => {
    const alike = unlisted.filter(({ id }) => world.nodes?.states.get(id) === node);
    const open = alike.filter(({ probe }) => probe === undefined);
    if (node === undefined || (node === 'ready' && tooMany)) return open;
    return open.slice(0, Math.max(0, SAMPLE - alike.filter((member) => isDenied(member, world)).length));
  };
  const wanted = unlisted.some(({ probe }) => probe === 'present')
    ? unlisted.filter(({ probe }) => tooMany && probe === undefined)
    : ['ready', 'down', undefined].flatMap(sampled);
  return [...deleted, ...wanted].map(({ id }) => id);
}

/** One instance that a probe finds shows that the list lies, and it may then hide any number of others. */
export function trustInList(records: Records, trusted: number, world: World): NonNullable<Look['list']> {
  const unlisted = membersOf(records).filter(({ is }) => is === 'unlisted');
  if (unlisted.length === 0) return 'believed';
  if (unlisted.some(({ probe }) => probe === 'present')) return 'contradicted';
  if (unlisted.some(({ probe }) => probe === 'failed')) return 'unanswered';
  const wanted = new Set(wantedProbes(records, trusted, world));
  return unlisted.some(({ id, probe }) => probe === 'asked' || wanted.has(id)) ? 'unconfirmed' : 'believed';
}
