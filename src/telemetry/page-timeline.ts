/** The part of the status page that shows what `report` prints. */
import type { JournalEntry } from '../lib/journal.ts';
import { html, type Markup } from './html.ts';
import { observedLines } from './observed.ts';
import { detailsOf, stamp, type Timeline } from './report.ts';
import { briefly, span } from './status.ts';
import { fold } from './summary.ts';

/** `report` prints the rest. */
const SHOWN = { entries: 20, details: 5 };

const LABELS: Readonly<Record<string, string>> = {
  reading_wrong: 'wrong size',
  reading_healed: 'right again',
  reading_confirmed: 'real drop',
};

export function timelineSections(timeline: Timeline): Markup {
  const { now, since, entries, observed, gaps } = timeline;
  const notable = fold(entries).filter(({ weight }) => weight !== 'routine');
  const grave = notable.filter(({ weight }) => weight === 'grave').slice(-SHOWN.entries);
  const chosen = [...new Set([...grave, ...notable.toReversed()])].slice(0, SHOWN.entries);
  const shown = chosen.sort((a, b) => b.at - a.at);
  return html`<section id="record">
      <h2>The last ${span(now - since)}</h2>
      ${
        shown.length > 0
          ? html`<ol>
              ${shown.map((entry) => item(entry, now))}
            </ol>`
          : html`<p class="muted">No loss, refusal or wrong reading.</p>`
      }
      <p class="muted">"capacity-guard report" has the whole record.</p>
      ${gaps.map((line) => html`<p class="muted">${line}</p>`)}
    </section>
    ${observed && html`<section id="observed" class="warn">${observedLines(observed).map((line) => html`<p>${line}</p>`)}</section>`}`;
}

function item(entry: JournalEntry, now: number): Markup {
  const { at, kind, weight } = entry;
  const details = detailsOf(entry);
  const lines = details.length > SHOWN.details ? ['"capacity-guard report" names each one.'] : details;
  const tone = kind === 'lost' && weight === 'grave' ? 'bad' : /mode|healed/.test(kind) ? 'good' : 'warn';
  return html`<li>
    <time title="${stamp(at)}">${span(now - at)} ago</time>
    <span class="tag ${tone}">${LABELS[kind] ?? kind.replace('_', ' ')}</span>
    <span> ${briefly(entry)} ${lines.map((line) => html`<small>${line}</small>`)} </span>
  </li>`;
}
