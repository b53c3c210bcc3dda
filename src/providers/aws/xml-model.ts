/** An XML reply as a tree of the elements that the guard reads, and the ways to find one. */

/** Every element is checked, but below the root only these are kept. */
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
  'WarmPoolSize',
  'NextToken',
  'InstanceId',
  'InstanceType',
  'AvailabilityZone',
  'LifecycleState',
  'WeightedCapacity',
  'ProtectedFromScaleIn',
  'MaxSize',
  'Status',
] as const;

type Tag = (typeof TAGS)[number];

export interface XmlElement {
  readonly name: string;
  /** Offsets of the element with its tags. */
  readonly start: number;
  end: number;
  /** The offset of its end tag. `<Empty/>` has none. */
  endTag?: number;
  /** Empty if it holds elements. */
  text: string;
  readonly children: XmlElement[];
}

/** Throws on a repeated element, which parsers resolve in different ways. */
export function child(parent: XmlElement | undefined, name: Tag): XmlElement | undefined {
  const [found, repeat] = parent?.children.filter((each) => each.name === name) ?? [];
  if (repeat) throw new Error(`the reply repeats ${name}`);
  return found;
}

export function textAt(parent: XmlElement, name: Tag): string | undefined {
  return child(parent, name)?.text;
}

/** The entries of a list. */
export function membersIn(list: XmlElement | undefined): XmlElement[] {
  return list?.children.filter(({ name }) => name === 'member') ?? [];
}
