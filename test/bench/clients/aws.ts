/** The autoscaler's AWS provider up to 1.34: four attempts at each call, under one lock, and placeholders. */
import { sleep } from '../../../src/lib/clock.ts';
import { instanceId, signedHeaders } from '../../../src/simulator/aws/index.ts';
import { MINUTE, SECOND } from '../model/time.ts';
import { type Client, type Effect, mutex, type Surroundings } from './client.ts';
import { rejection, type Request } from './wire.ts';

/** The mean pauses before each further attempt. */
const PAUSES = [0.75 * SECOND, 1.5 * SECOND, 3 * SECOND];

interface Group {
  desired: number;
  /** Every row, terminating or not. */
  rows: { id: number; leaving: boolean }[];
  placeholders: number[];
  failed: boolean;
}

export const first = (name: string, xml: string) => new RegExp(`<${name}>([^<]*)`).exec(xml)?.[1] ?? '';

export function query(Action: string, params: Record<string, string>): Request {
  const body = new URLSearchParams({ Action, ...params, Version: '2011-01-01' }).toString();
  return { method: 'POST', path: '/', headers: signedHeaders(), body };
}

export function aws({ wire, clock, audit }: Surroundings): Client {
  const groups = new Map<string, Group>();
  const writtenAt = new Map<string, number>();
  const locked = mutex();
  let refreshedAt = -Infinity;

  async function ask(action: string, params: Record<string, string>, write?: [string, Effect]): Promise<string> {
    const send = async () => {
      const { status, body } = await wire.http(query(action, params));
      const xml = String(body);
      if (status === 200) return xml;
      const again = status >= 500 || first('Code', xml) === 'Throttling';
      throw Object.assign(rejection(first('Message', xml), status < 500), { again });
    };
    for (let attempt = 0; ; attempt++) {
      try {
        return await (write ? audit(...write, send) : send());
      } catch (error: any) {
        if (!error.again || attempt === PAUSES.length) throw error;
        await sleep(clock, PAUSES[attempt]!);
      }
    }
  }

  async function describe(params: Record<string, string>): Promise<[string, Group][]> {
    const xml = await ask('DescribeAutoScalingGroups', { MaxRecords: '100', ...params });
    const page = xml.split('<AutoScalingGroupName>').slice(1);
    const found = page.map((text): [string, Group] => {
      const matches = text.matchAll(/<InstanceId>i-(\w+).*?<LifecycleState>(\w+)/g);
      const rows = [...matches].map(([, id, state]) => ({ id: parseInt(id!, 16), leaving: state === 'Terminating' }));
      const desired = Number(first('DesiredCapacity', text));
      const placeholders = Array.from({ length: Math.max(0, desired - rows.length) }, (_, n) => -1 - rows.length - n);
      return [text.slice(0, text.indexOf('<')), { desired, rows, placeholders, failed: false }];
    });
    const NextToken = first('NextToken', xml);
    return NextToken ? [...found, ...(await describe({ ...params, NextToken }))] : found;
  }

  async function hasFailed(name: string): Promise<boolean> {
    const xml = await ask('DescribeScalingActivities', { AutoScalingGroupName: name }).catch(() => '');
    const since = writtenAt.get(name) ?? Infinity;
    const activities = [...xml.matchAll(/<StartTime>([^<]*).*?<StatusCode>(\w+)/g)];
    return activities.some(([, at, status]) => status === 'Failed' && Date.parse(at!) >= since);
  }

  async function set(name: string, size: number): Promise<void> {
    const began = clock.now();
    const params = { AutoScalingGroupName: name, DesiredCapacity: String(size), HonorCooldown: 'false' };
    await ask('SetDesiredCapacity', params, [name, { size }]);
    writtenAt.set(name, began);
    groups.get(name)!.desired = size;
  }

  async function remove(name: string, ids: readonly number[]): Promise<void> {
    refreshedAt = -Infinity;
    if (ids.some((id) => id < 0)) {
      const [fresh] = await describe({ 'AutoScalingGroupNames.member.1': name });
      await set(name, fresh![1].rows.length);
      groups.get(name)!.placeholders = [];
    }
    for (const id of ids.filter((each) => each >= 0)) {
      const params = { InstanceId: instanceId(id), ShouldDecrementDesiredCapacity: 'true' };
      await ask('TerminateInstanceInAutoScalingGroup', params, [name, 'named']);
      groups.get(name)!.desired--;
    }
  }

  return {
    refresh: () =>
      locked(async () => {
        const began = clock.now();
        if (began - refreshedAt < MINUTE) return;
        for (const [name, group] of await describe({})) {
          groups.set(name, { ...group, failed: group.placeholders.length > 0 && (await hasFailed(name)) });
        }
        refreshedAt = began;
      }),
    size: async (name) => groups.get(name)!.desired,
    async instances(name) {
      const { rows, placeholders } = groups.get(name)!;
      return [...rows.filter(({ leaving }) => !leaving).map(({ id }) => id), ...placeholders];
    },
    failed: (name) => (groups.get(name)!.failed ? groups.get(name)!.placeholders : []),
    increase: (name, by) => locked(() => set(name, groups.get(name)!.desired + by)),
    async decrease(name, by) {
      const { desired, rows, placeholders } = groups.get(name)!;
      if (desired - by < rows.length + placeholders.length) throw new Error('attempt to delete existing nodes');
      await locked(() => set(name, desired - by));
    },
    remove: (name, ids) => locked(() => remove(name, ids)),
  };
}
