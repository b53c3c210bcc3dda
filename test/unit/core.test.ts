import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { explain } from '../../src/policy/explain.ts';
import { standingFloor, weigh } from '../../src/policy/floor.ts';
import { acceptMissing, recordDelete, recordResize } from '../../src/policy/ledger.ts';
import { EMPTY_LEDGER, type Ledger, type Probe } from '../../src/policy/model.ts';
import { absorb, reconcile } from '../../src/policy/reconcile.ts';
import { giveUp, judge, judgeBlind, lateLaunch, type Write } from '../../src/policy/verdict.ts';

const MINUTE = 60_000;
const ids = (from: number, to: number) => Array.from({ length: to - from }, (_, index) => `i${from + index}`);
const rows = (names: string[], extra = {}) => names.map((id) => ({ id, weight: 1, leaving: false, ...extra }));

/** One group's ledger, with the time, Nodes and probe answers that the rules are given. */
class Story {
  ledger: Ledger = EMPTY_LEDGER;
  now = 0;
  nodes = new Map<string, 'vouches' | 'down'>();
  probes: (id: string) => Probe | undefined = () => 'gone';

  constructor(instances?: number) {
    if (instances !== undefined) this.floor(instances, rows(ids(0, instances)));
  }

  get world() {
    const vouched = () => [...this.nodes].flatMap(([id, state]) => (state === 'vouches' ? [id] : []));
    return {
      now: this.now,
      confirmAfter: 2 * MINUTE,
      settle: 2 * MINUTE,
      nodes: { stateOf: (id: string) => this.nodes.get(id), vouched },
    };
  }

  mark(names: string[], state: 'vouches' | 'down') {
    for (const id of names) this.nodes.set(id, state);
  }

  take(reading: number | undefined, instances: ReturnType<typeof rows>, extra = {}) {
    const census = { reading, instances, surge: 0, ...extra };
    const reconciled = reconcile(this.ledger, census, this.probes, this.world);
    this.ledger = reconciled.ledger;
    return { census, reconciled };
  }

  floor(...given: Parameters<Story['take']>) {
    const { census } = this.take(...given);
    return weigh(this.ledger, census, this.world).floor;
  }

  judge(write: Write, ...given: Parameters<Story['take']>) {
    const { census, reconciled } = this.take(...given);
    return judge(reconciled, census, write, this.world);
  }

  wrote(target: number, certain = true, reading = this.ledger.trusted) {
    this.ledger = recordResize(this.ledger, { target, reading, certain }, this.world);
  }

  deleted(names: string[], confirmed: boolean, shrinks = true) {
    this.ledger = recordDelete(this.ledger, { ids: names, shrinks }, confirmed, this.world);
  }
}

describe('release', () => {
  test('one live instance among the missing holds them all, for as long as it is found', () => {
    const story = new Story(23);
    story.probes = (id) => (id === 'i22' ? 'present' : 'gone');
    for (; story.now < 10 * MINUTE; story.now += MINUTE) expect(story.floor(0, [])).toBe(23);
    story.probes = () => 'gone';
    expect(story.floor(0, [])).toBe(23);
    story.now += 2 * MINUTE;
    expect(story.floor(0, [])).toBe(0);
  });

  test('a detached instance goes at once, and its Ready Node does not bring it back', () => {
    const story = new Story(3);
    story.mark(ids(0, 3), 'vouches');
    story.probes = () => 'detached';
    expect(story.floor(2, rows(ids(0, 2)))).toBe(2);
    expect(story.floor(2, rows(ids(0, 2)))).toBe(2);
  });

  test('Nodes alone establish members, outlast every timer, and release them by going', () => {
    const story = new Story();
    story.mark(ids(0, 30), 'vouches');
    expect(story.floor(0, [])).toBe(30);
    story.now += 60 * MINUTE;
    expect(story.floor(0, [])).toBe(30);
    story.mark(ids(0, 10), 'down');
    expect(story.floor(0, [])).toBe(20);
  });

  test('time with a vouching Node does not count once the witness is lost', () => {
    const story = new Story(3);
    story.mark(ids(0, 3), 'vouches');
    story.floor(0, []);
    story.now += 10 * MINUTE;
    story.nodes.clear();
    expect(story.floor(0, [])).toBe(3);
  });

  test('a recreated group starts a new ledger', () => {
    const story = new Story();
    story.floor(9, rows(ids(0, 9)), { identity: 'a' });
    expect(story.floor(0, [], { identity: undefined })).toBe(9);
    expect(story.floor(0, [], { identity: 'b' })).toBe(0);
  });

  test('accept releases only the missing', () => {
    const story = new Story(9);
    story.probes = () => 'failed';
    expect(story.floor(4, rows(ids(0, 4)))).toBe(9);
    story.ledger = acceptMissing(story.ledger, story.world);
    expect(story.floor(4, rows(ids(0, 4)))).toBe(4);
  });

  test('instances that only a passing list has shown are held', () => {
    const story = new Story(9);
    story.ledger = absorb(story.ledger, rows(ids(0, 14)), story.world);
    expect(story.floor(0, [])).toBe(14);
  });

  test('waves of replacements do not ratchet the trusted target up', () => {
    const story = new Story(9);
    for (const from of [0, 3, 6]) {
      const wave = rows(ids(from, from + 12));
      story.ledger = absorb(story.ledger, wave, story.world);
      expect(story.floor(9, wave, { surge: 3 })).toBe(9);
    }
  });

  test('a whole census explains a long list as a surge', () => {
    const story = new Story(9);
    story.ledger = absorb(story.ledger, rows(ids(0, 12)), story.world);
    expect(story.floor(9, rows(ids(0, 12)), { surge: 3 })).toBe(9);
    expect(story.floor(9, rows(ids(3, 12)))).toBe(9);
  });
});

describe('named deletes', () => {
  test('count once however often they are sent, and outrank a stale list', () => {
    const story = new Story(9);
    story.deleted(['i0'], true);
    story.deleted(['i0', 'i0'], true);
    expect(story.ledger.trusted).toBe(8);
    expect(story.floor(8, rows(ids(0, 9)))).toBe(8);
  });

  test('are not confirmed by mere absence from a list', () => {
    const story = new Story(9);
    story.deleted(['i8'], false);
    story.probes = () => 'present';
    expect(story.judge({ to: 8 }, 8, rows(ids(0, 8))).outcome).toBe('waiting');
    story.probes = () => 'gone';
    expect(story.judge({ to: 8 }, 8, rows(ids(0, 8))).outcome).toBe('forwarded');
  });

  test('make a write wait only if they would excuse it', () => {
    const story = new Story(9);
    story.deleted(['i8'], false);
    story.probes = () => 'present';
    expect(story.judge({ to: 8 }, 9, rows(ids(0, 9))).outcome).toBe('waiting');
    expect(story.judge({ to: 7 }, 9, rows(ids(0, 9))).outcome).toBe('refused');
  });

  test('are cancelled when the instance is still listed after 5 minutes', () => {
    const story = new Story(9);
    story.deleted(['i0'], true);
    story.now += 5 * MINUTE;
    expect(story.floor(8, rows(ids(0, 9)))).toBe(9);
  });

  test('are cancelled when a Node vouches again, not while it has yet to notice', () => {
    const story = new Story(9);
    story.mark(['i0'], 'vouches');
    story.mark(['i1'], 'down');
    story.deleted(['i0', 'i1'], true);
    expect(story.floor(7, rows(ids(0, 9)))).toBe(7);
    story.mark(['i1'], 'vouches');
    expect(story.floor(7, rows(ids(0, 9)))).toBe(8);
  });

  test('do not come off a raise that was written after them', () => {
    const story = new Story(9);
    story.deleted(['i8'], false);
    story.now += 1000;
    story.wrote(12);
    expect(story.floor(12, rows(ids(0, 8)))).toBe(12);
  });
});

describe('settling', () => {
  test('a raise whose outcome is unknown is a floor too, for settle and no longer', () => {
    const story = new Story(9);
    story.wrote(12, false);
    expect(story.judge({ to: 9 }, 9, rows(ids(0, 9))).outcome).toBe('deferred');
    story.now += 2 * MINUTE;
    expect(story.judge({ to: 9 }, 9, rows(ids(0, 9))).outcome).toBe('forwarded');
  });

  test('a raise is noticed though a high reading has lifted the trusted target above it', () => {
    const story = new Story(9);
    story.wrote(10);
    story.now += 5 * MINUTE;
    story.floor(20, rows(ids(0, 10)));
    story.wrote(12);
    expect(standingFloor(story.ledger, story.world)).toBe(12);
  });

  test('a marked instance that is gone before any census saw its mark defers no scale-down', () => {
    const story = new Story(9);
    const marked = (id: string) => rows([id], { leaving: true, named: true });
    story.wrote(11);
    expect(story.judge({ to: 10 }, 11, [...rows(ids(0, 10)), ...marked('i10')]).outcome).toBe('forwarded');
    story.wrote(10);
    story.mark(['i9'], 'down');
    expect(story.judge({ to: 9 }, 10, [...rows(ids(0, 9)), ...marked('i10')]).outcome).toBe('forwarded');
  });

  test('lowering an unfilled target in steps starts no settling', () => {
    const story = new Story();
    story.floor(20, rows(ids(0, 9)));
    story.wrote(15);
    expect(story.judge({ to: 9 }, 15, rows(ids(0, 9))).outcome).toBe('forwarded');
  });

  test('a write that waits in vain on a delete is deferred if settling alone stops it', () => {
    const story = new Story(9);
    story.wrote(12);
    story.deleted(['i0'], false);
    story.probes = () => 'present';
    expect(giveUp(story.judge({ to: 11 }, 12, rows(ids(0, 9)))).outcome).toBe('deferred');
  });
});

describe('verdicts', () => {
  const nine = rows(ids(0, 9));

  test('a relative write starts from the raw reading, and a decrease is cut to its safe part', () => {
    expect(new Story(9).judge({ by: 1 }, 0, nine)).toMatchObject({ outcome: 'refused', target: 1 });
    expect(new Story(9).judge({ by: -10 }, 14, nine)).toMatchObject({ outcome: 'clamped', by: -5, target: 9 });
    expect(new Story(9).judge({ by: -1 }, 9, nine).outcome).toBe('refused');
    expect(new Story(9).judge({ by: 1 }, undefined, nine).outcome).toBe('unverifiable');
  });

  test('a relative delete must name instances that still count', () => {
    expect(new Story(9).judge({ without: ['i0'] }, 9, nine).outcome).toBe('forwarded');
    expect(new Story(9).judge({ without: ['i0', 'i0'] }, 9, nine).outcome).toBe('refused');
    expect(new Story(9).judge({ without: ['stranger'] }, 9, nine).outcome).toBe('refused');
  });

  test('a cap above the target leaves the target alone', () => {
    expect(new Story(9).judge({ atMost: 50 }, 9, nine)).toEqual({ outcome: 'forwarded', target: 9 });
  });

  test('allow-growth needs a trusted target, and an absolute write that reaches it', () => {
    const blind = (story: Story, write: Write) =>
      judgeBlind(story.ledger, write, true, 'throttled', story.world).outcome;
    expect([{ to: 9 }, { to: 8 }, { by: 1 }].map((write) => blind(new Story(9), write))).toEqual([
      'forwarded',
      'unverifiable',
      'unverifiable',
    ]);
    expect(blind(new Story(), { to: 99 })).toBe('unverifiable');
  });

  test('a late launch is acted on only while the reading is the lowered target', () => {
    const story = new Story();
    story.floor(20, nine);
    story.wrote(9);
    const after = (reading: number) =>
      lateLaunch(story.ledger, { reading, instances: rows(ids(0, 10)), surge: 0 }, story.world);
    expect([9, 0, 30].map(after)).toEqual([10, undefined, undefined]);
  });

  test('a refusal gives the numbers, and keeps an odd name out of the command', () => {
    const verdict = new Story(90).judge({ to: 1 }, 90, rows(ids(0, 90)));
    expect(explain('gpu-pool', { to: 1 }, verdict)).toBe(
      'capacity-guard refused to set gpu-pool to 1: it has 90 instances, so 89 would be deleted. Nothing was changed. Evidence: capacity-guard status gpu-pool',
    );
    expect(explain('a; reboot', { to: 1 }, verdict)).toMatch(/status <group>$/);
  });

  test('whatever went before, no write below the listed instances passes', () => {
    const census = fc.record({
      reading: fc.option(fc.nat(30), { nil: undefined }),
      from: fc.nat(5),
      to: fc.integer({ min: 5, max: 20 }),
      wait: fc.nat(5),
    });
    fc.assert(
      fc.property(fc.array(census, { minLength: 1 }), fc.nat(30), (history, target) => {
        const story = new Story();
        for (const { reading, from, to, wait } of history) {
          story.now += wait * MINUTE;
          const { outcome } = story.judge({ to: target }, reading, rows(ids(from, to)));
          if (target < to - from) expect(outcome).toBe('refused');
        }
      }),
      { seed: 1 },
    );
  });
});
