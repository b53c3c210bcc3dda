/** The Auto Scaling Query API for one region. It wants a signature, but does not verify it. */
import { randomUUID } from 'node:crypto';
import type { Fleet, Pool } from '../fleet.ts';
import type { Answer, Asked } from '../http.ts';
import * as models from './models.ts';
import type { AwsOptions, Fields } from './models.ts';
import { Scaling } from './scaling.ts';

const NAMESPACE = 'http://autoscaling.amazonaws.com/doc/2011-01-01/';

class Fault extends Error {
  readonly answer: Answer;

  constructor(message: string, code: string = 'ValidationError', status: number = 400) {
    super(message);
    this.answer = awsError(status, code, message);
  }
}

function xml(status: number, root: string, content: Fields): Answer {
  const body = `<${root} xmlns="${NAMESPACE}">${models.toXml(content)}</${root}>`;
  return { status, headers: { 'content-type': 'text/xml', 'x-amzn-requestid': randomUUID() }, body };
}

export function awsError(status: number, Code: string, Message: string): Answer {
  const Type = status < 500 ? 'Sender' : 'Receiver';
  return xml(status, 'ErrorResponse', { Error: { Type, Code, Message }, RequestId: randomUUID() });
}

export function awsResult(action: string, result: Fields | undefined): Answer {
  return xml(200, `${action}Response`, { [`${action}Result`]: result, ResponseMetadata: { RequestId: randomUUID() } });
}

export function paramsIn({ url, body }: Asked): URLSearchParams {
  return new URLSearchParams(body || url.search);
}

function listIn(params: URLSearchParams, name: string): string[] {
  return [...params].filter(([key]) => key.replace(/\.member\.\d+$/, '') === name).map(([, value]) => value);
}

function page(params: URLSearchParams, name: string, items: readonly Fields[], size: number): Fields {
  const from = Number(params.get('NextToken'));
  const to = from + Number(params.get('MaxRecords') ?? size);
  return { [name]: items.slice(from, to), NextToken: to < items.length ? to : undefined };
}

export class AutoScalingApi {
  private readonly scalings = new WeakMap<Pool, Scaling>();

  constructor(
    private readonly fleet: Fleet,
    private readonly options: AwsOptions,
  ) {}

  answer(asked: Asked): Answer {
    const params = paramsIn(asked);
    const action = params.get('Action') ?? '';
    if (!asked.headers.authorization) return awsError(403, 'MissingAuthenticationToken', 'The call is not signed.');
    if (this.options.denied?.includes(action)) return awsError(403, 'AccessDenied', `The role may not call ${action}.`);
    const groups = this.groups();
    for (const group of groups) group.advance();
    if (action.startsWith('Describe') && groups.some(({ pool }) => pool.lies.throttled)) {
      return awsError(400, 'Throttling', 'Rate exceeded');
    }
    try {
      return awsResult(action, this.act(action, params));
    } catch (error) {
      if (error instanceof Fault) return error.answer;
      throw error;
    }
  }

  private act(action: string, params: URLSearchParams): Fields | undefined {
    switch (action) {
      case 'DescribeAutoScalingGroups':
        return page(params, 'AutoScalingGroups', this.describeGroups(params), 50);
      case 'DescribeAutoScalingInstances':
        return page(params, 'AutoScalingInstances', this.describeInstances(listIn(params, 'InstanceIds')), 50);
      case 'DescribeScalingActivities': {
        const groups = params.has('AutoScalingGroupName') ? [this.named(params)] : this.groups();
        const activities = groups.flatMap((group) => group.activities());
        return page(params, 'Activities', activities, 100);
      }
      case 'DescribeLaunchConfigurations': {
        const InstanceType = models.INSTANCE_TYPE;
        const names = listIn(params, 'LaunchConfigurationNames');
        return { LaunchConfigurations: names.map((name) => ({ LaunchConfigurationName: name, InstanceType })) };
      }
      case 'SetDesiredCapacity':
      case 'UpdateAutoScalingGroup':
        return this.update(this.named(params), params);
      case 'SetInstanceProtection':
        return this.protect(this.named(params), params);
      case 'TerminateInstanceInAutoScalingGroup':
        return this.terminate(params);
      case 'DeleteAutoScalingGroup':
        return this.destroy(this.named(params).pool, params.get('ForceDelete') === 'true');
      default:
        throw new Fault(`The simulator has no action ${action}.`, 'InvalidAction');
    }
  }

  private groups(): Scaling[] {
    return [...this.fleet.pools.values()].map((pool) => {
      const scaling = this.scalings.get(pool) ?? new Scaling(this.fleet, pool, this.options);
      this.scalings.set(pool, scaling);
      return scaling;
    });
  }

  private named(params: URLSearchParams): Scaling {
    const group = this.groups().find(({ pool }) => pool.name === params.get('AutoScalingGroupName'));
    if (!group) throw new Fault('No group has that name.');
    return group;
  }

  private describeGroups(params: URLSearchParams): Fields[] {
    for (let index = 1; params.has(`Filters.member.${index}.Name`); index += 1) {
      const name = params.get(`Filters.member.${index}.Name`) ?? '';
      const held = name === 'tag-key' ? Object.keys(models.TAGS) : [models.TAGS[name.replace(/^tag:/, '')]];
      if (!listIn(params, `Filters.member.${index}.Values`).some((value) => held.includes(value))) return [];
    }
    const names = listIn(params, 'AutoScalingGroupNames');
    const SuspendedProcesses = this.options.suspended?.map((ProcessName) => ({ ProcessName }));
    const omitted = params.get('IncludeInstances') === 'false' ? { Instances: undefined } : {};
    return this.groups()
      .filter(({ pool }) => names.length === 0 || names.includes(pool.name))
      .map(({ pool, bounds }) => ({ ...models.groupModel(pool, bounds), SuspendedProcesses, ...omitted }));
  }

  private describeInstances(ids: readonly string[]): Fields[] {
    if (ids.length > 50) throw new Fault('At most 50 instance ids may be given.');
    return this.groups().flatMap(({ pool }) => {
      if (pool.lies.probes === 'failing') throw new Fault('Try later.', 'InternalFailure', 500);
      return pool
        .all()
        .filter(({ id }) => (ids.length === 0 || ids.includes(models.instanceId(id))) && pool.probed(id))
        .map((machine) => ({ ...models.instanceModel(pool, machine), AutoScalingGroupName: pool.name }));
    });
  }

  private update(group: Scaling, params: URLSearchParams): undefined {
    const min = Number(params.get('MinSize') ?? group.bounds.min);
    const max = Number(params.get('MaxSize') ?? group.bounds.max);
    const desired = Number(params.get('DesiredCapacity') ?? Math.min(max, Math.max(min, group.pool.target)));
    if (!(min <= desired && desired <= max)) throw new Fault(`The desired capacity must be from ${min} to ${max}.`);
    Object.assign(group.bounds, { min, max });
    group.setDesired(desired);
  }

  private protect(group: Scaling, params: URLSearchParams): Fields {
    const { pool } = group;
    const ids = listIn(params, 'InstanceIds');
    if (ids.length === 0 || ids.length > 50) throw new Fault('From 1 to 50 instance ids must be given.');
    const machines = ids.map((wanted) => {
      const machine = pool.all().find(({ id }) => models.instanceId(id) === wanted);
      if (!machine) throw new Fault(`${wanted} is no member of the group.`);
      if (pool.stateOf(machine) !== 'running') throw new Fault(`${wanted} is not in service.`);
      return machine;
    });
    for (const machine of machines) machine.protected = params.get('ProtectedFromScaleIn') === 'true';
    group.advance();
    return {};
  }

  private terminate(params: URLSearchParams): Fields {
    const decrement = params.get('ShouldDecrementDesiredCapacity') === 'true';
    const end = (wanted: string): Fields => {
      for (const group of this.groups()) {
        const machine = group.pool.all().find(({ id }) => models.instanceId(id) === wanted);
        if (!machine) continue;
        const belowMin = decrement && machine.deletedAt === undefined && group.pool.target <= group.bounds.min;
        if (belowMin) throw new Fault('The group is at its minimum size.');
        return group.terminate(machine, decrement);
      }
      throw new Fault('No group has an instance with that id.');
    };
    const id = params.get('InstanceId');
    return id === null ? { Activities: listIn(params, 'InstanceIds').map(end) } : { Activity: end(id) };
  }

  private destroy(pool: Pool, force: boolean): undefined {
    if (!force && pool.all().length > 0) throw new Fault('The group still has instances.', 'ResourceInUse');
    pool.resize(0);
    this.fleet.pools.delete(pool.name);
  }
}
