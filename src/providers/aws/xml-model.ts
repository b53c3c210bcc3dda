/** An XML reply as a tree of the elements that the guard reads, and the ways to find one. */

/** A reader checks every element, but below the root it need keep only these. */
export const TAGS = [
  'member',
  'DescribeAutoScalingGroupsResult',
  'AutoScalingGroups',
  'AutoScalingGroupName',
  'AutoScalingGroupARN',
  'DesiredCapacity',
  'DesiredCapacityType',
  'AvailabilityZones',
  'MixedInstancesPolicy',
  'LaunchTemplate',
  'Overrides',
  'Instances',
  'InstanceId',
  'InstanceType',
  'AvailabilityZone',
  'LifecycleState',
  'WeightedCapacity',
] as const;

type Tag = (typeof TAGS)[number];

export interface XmlElement {
  readonly name: string;
  /** Offsets of the element with its tags. */
  readonly start: number;
  readonly end: number;
  readonly text: string;
  readonly firstChild: XmlElement | undefined;
  readonly nextSibling: XmlElement | undefined;
}

/** Throws on a repeated element, which parsers resolve in different ways. */
export function child(parent: XmlElement | undefined, name: Tag): XmlElement | undefined {
  let found: XmlElement | undefined;
  for (let each = parent?.firstChild; each; each = each.nextSibling) {
    if (each.name !== name) continue;
    if (found) throw new Error(`the reply repeats ${name}`);
    found = each;
  }
  return found;
}

export function textAt(parent: XmlElement, name: Tag): string | undefined {
  return child(parent, name)?.text;
}

/** The entries of a list. */
export function membersIn(list: XmlElement | undefined): XmlElement[] {
  const members: XmlElement[] = [];
  for (let each = list?.firstChild; each; each = each.nextSibling) if (each.name === 'member') members.push(each);
  return members;
}
