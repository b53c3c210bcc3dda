/** The sizes and instances in a `DescribeAutoScalingGroups` reply, and their correction in place. */
import type { GroupId, Instance } from '../../policy/facts.ts';
import type { Correction, Listing, Reading, Readings, Reply } from '../../engine/provider.ts';
import { type Splice, spliced } from '../../transport/bytes.ts';
import { instancesOf, kept, type Row, type Zones } from './instances.ts';
import { sizeIn } from './query.ts';
import { child, membersIn, textAt, type XmlElement } from './xml-model.ts';
import { element, readXml } from './xml.ts';

/** `listed` says that the request asked for instances. */
export function readGroups(reply: Reply, listed: boolean, zones: Zones): Readings {
  const readings: Reading[] = [];
  const listings: Listing[] = [];
  for (const group of groupsIn(readXml(reply.body).root)) {
    const [name, arn] = [kept(nameOf(group)), textAt(group, 'AutoScalingGroupARN')];
    readings.push({
      group: name,
      identity: arn ? kept(arn) : undefined,
      size: sizeIn(textAt(group, 'DesiredCapacity')),
    });
    const instances = listed && instancesIn(group, zones);
    if (instances) listings.push({ group: name, instances });
  }
  return { readings, listings, patch: patcher(reply, listed, zones) };
}

function groupsIn(root: XmlElement): XmlElement[] {
  const list = child(child(root, 'DescribeAutoScalingGroupsResult'), 'AutoScalingGroups');
  if (!list) throw new Error('the reply has no AutoScalingGroups list');
  return membersIn(list);
}

function nameOf(group: XmlElement): GroupId {
  const name = textAt(group, 'AutoScalingGroupName');
  if (!name) throw new Error('a group in the reply has no name');
  return name;
}

function rowOf(row: XmlElement): Row {
  return {
    InstanceId: textAt(row, 'InstanceId'),
    InstanceType: textAt(row, 'InstanceType'),
    AvailabilityZone: textAt(row, 'AvailabilityZone'),
    LifecycleState: textAt(row, 'LifecycleState'),
    WeightedCapacity: textAt(row, 'WeightedCapacity'),
  };
}

function instancesIn(group: XmlElement, zones: Zones): Instance[] | undefined {
  const template = child(child(group, 'MixedInstancesPolicy'), 'LaunchTemplate');
  const model = {
    DesiredCapacityType: textAt(group, 'DesiredCapacityType'),
    MixedInstancesPolicy: { LaunchTemplate: { Overrides: membersIn(child(template, 'Overrides')).map(rowOf) } },
    Instances: membersIn(child(group, 'Instances')).map(rowOf),
  };
  try {
    return instancesOf(model, zones);
  } catch {
    // One such group must not fail the reply for all. Its census fails too, and reports why.
    return undefined;
  }
}

/** Parses the reply again, so that the cache holds its bytes and not its much larger tree. */
function patcher(reply: Reply, listed: boolean, zones: Zones): NonNullable<Readings['patch']> {
  return (corrections) => {
    const { text, root } = readXml(reply.body);
    const edits = groupsIn(root).flatMap((group) => {
      const correction = corrections.get(nameOf(group));
      if (!correction) return [];
      const size = element('DesiredCapacity', correction.size);
      const rows = listed ? lostRows(group, correction, zones) : '';
      const resized = replace(group, child(group, 'DesiredCapacity'), size);
      return rows ? [resized, restore(group, rows)] : [resized];
    });
    return { ...reply, body: Buffer.from(spliced(text, edits)) };
  };
}

/** Without these rows the autoscaler would invent placeholders for running instances. */
function lostRows(group: XmlElement, { members }: Correction, zones: Zones): string {
  const shown = new Set(membersIn(child(group, 'Instances')).map((row) => textAt(row, 'InstanceId')));
  const groupZones = membersIn(child(group, 'AvailabilityZones'));
  const rows = members.map(({ id, weight }) => {
    const zone = zones.of(id) ?? (groupZones.length === 1 ? groupZones[0]?.text : undefined);
    // In a guessed zone it would match no Node, and the autoscaler would in time terminate it by name.
    if (shown.has(id) || !zone) return '';
    const fields = {
      InstanceId: id,
      AvailabilityZone: zone,
      LifecycleState: 'InService',
      HealthStatus: 'Healthy',
      ...(weight > 1 && { WeightedCapacity: weight }),
    };
    const inner = Object.entries(fields).map(([name, value]) => element(name, value));
    return `<member>${inner.join('')}</member>`;
  });
  return rows.join('');
}

function restore(group: XmlElement, rows: string): Splice {
  const list = child(group, 'Instances');
  return list?.endTag ? append(list, rows) : replace(group, list, `<Instances>${rows}</Instances>`);
}

function replace(parent: XmlElement, old: XmlElement | undefined, markup: string): Splice {
  return old ? { start: old.start, end: old.end, text: markup } : append(parent, markup);
}

function append({ name, endTag }: XmlElement, markup: string): Splice {
  if (endTag === undefined) throw new Error(`${name} has no end tag`);
  return { start: endTag, end: endTag, text: markup };
}
