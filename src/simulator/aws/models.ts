/** The fleet as Auto Scaling describes it, with every field that cluster-autoscaler reads. */
import type { Rate } from '../buckets.ts';
import type { Machine, Pool } from '../fleet.ts';

export const REGION = 'us-east-1';
export const INSTANCE_TYPE = 'm5.large';
/** Of every group. */
export const TAGS: Readonly<Record<string, string>> = { 'k8s.io/cluster-autoscaler/enabled': 'true' };
const ZONES = [`${REGION}a`, `${REGION}b`] as const;
const STATES = { starting: 'Pending', running: 'InService', deleting: 'Terminating' } as const;

/** Read at each request, so a test may change them while the cloud runs. */
export interface AwsOptions {
  /** Milliseconds for which a group stands above its target before the oldest instances go. 0 unless given. */
  scaleInDelay?: number;
  /** How many launches land at the very moment that a write drops their slots. */
  lateLaunches?: number;
  /** One bucket for all of the account's calls. Without it they are free. */
  quota?: Rate;
  /** Actions that the role may not call. */
  denied?: readonly string[];
  /** Processes that are suspended in every group. */
  suspended?: readonly string[];
}

export interface Bounds {
  min: number;
  max: number;
}

export type Model = string | number | boolean | undefined | readonly Model[] | Fields;
export interface Fields {
  readonly [name: string]: Model;
}

export function toXml(model: Model): string {
  if (Array.isArray(model)) return model.map((item: Model) => `<member>${toXml(item)}</member>`).join('');
  if (typeof model !== 'object') return String(model).replace(/[<>&]/g, (sign) => `&#${sign.charCodeAt(0)};`);
  const present = Object.entries(model).filter(([, value]) => value !== undefined);
  return present.map(([name, value]) => `<${name}>${toXml(value)}</${name}>`).join('');
}

export function instanceId(id: number): string {
  return `i-${id.toString(16).padStart(17, '0')}`;
}

function zoneOf(id: number): string {
  return ZONES[id % 2 ? 1 : 0];
}

/** The `spec.providerID` of the Node on a machine. */
export function providerId(id: number): string {
  return `aws:///${zoneOf(id)}/${instanceId(id)}`;
}

export function instanceModel(pool: Pool, machine: Machine): Fields {
  return {
    InstanceId: instanceId(machine.id),
    InstanceType: INSTANCE_TYPE,
    AvailabilityZone: zoneOf(machine.id),
    LifecycleState: STATES[pool.stateOf(machine)],
    HealthStatus: 'Healthy',
    ProtectedFromScaleIn: machine.protected ?? false,
    WeightedCapacity: machine.weight > 1 ? machine.weight : undefined,
  };
}

export function groupModel(pool: Pool, { min, max }: Bounds): Fields {
  return {
    AutoScalingGroupName: pool.name,
    AutoScalingGroupARN: `arn:aws:autoscaling:${REGION}:000000000000:autoScalingGroup:${pool.uid}:autoScalingGroupName/${pool.name}`,
    // A launch template would send the autoscaler to EC2 for the instance type.
    LaunchConfigurationName: pool.name,
    MinSize: min,
    MaxSize: max,
    DesiredCapacity: pool.reported(),
    DefaultCooldown: 300,
    AvailabilityZones: ZONES,
    HealthCheckType: 'EC2',
    CreatedTime: '2026-01-01T00:00:00Z',
    Instances: pool.listed().map((machine) => instanceModel(pool, machine)),
    Tags: Object.entries(TAGS).map(([Key, Value]) => ({ ResourceId: pool.name, Key, Value })),
  };
}
