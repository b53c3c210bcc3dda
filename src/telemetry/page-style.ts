/** The status page's style sheet. */
export const STYLE: string = `
:root { color-scheme: light dark; --page: #f4f5f7; --card: #fff; --text: #1b2330; --muted: #5d6879; --rule: #e1e5eb;
  --reported: #c2410c; --served: #1d5fd1; --floor: #b4c0d0; --good: #17703d; --warn: #935700; --bad: #bb1f2f }
@media (prefers-color-scheme: dark) {
  :root { --page: #10141b; --card: #191f29; --text: #e4e8ef; --muted: #98a3b5; --rule: #2b3442;
    --reported: #fb923c; --served: #6aa5ff; --floor: #48566b; --good: #5fd08c; --warn: #efb84f; --bad: #ff8590 }
}
body { max-width: 1160px; margin: 0 auto; padding: 24px; background: var(--page); color: var(--text);
  font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1, h2, h3, p, ol { margin: 0; padding: 0 }
h1 { font-size: 21px }
h2 { font-size: 16px }
h3 { font-size: 14px }
a { color: inherit; text-decoration: none }
a:hover, nav a { text-decoration: underline }
header, nav, .sizes { display: flex; flex-wrap: wrap; align-items: baseline; gap: 4px 14px }
header > :last-child:not(.tag) { margin-left: auto }
section { display: grid; gap: 10px; margin-top: 14px; padding: 16px 20px; background: var(--card);
  border: 1px solid var(--rule); border-radius: 10px }
@media (min-width: 900px) { .group { grid-template-columns: 1fr 1fr; gap: 32px } }
.muted, time, small { color: var(--muted) }
small { display: block; font-size: 12px }
.tag { padding: 1px 9px; border-radius: 99px; font-size: 12px; font-weight: 600; white-space: nowrap;
  background: color-mix(in srgb, currentColor 13%, transparent) }
.good { color: var(--good) } .warn { color: var(--warn) } .bad { color: var(--bad) }
.meaning { margin-top: 8px }
.sizes { margin: 6px 0; column-gap: 14px; font-size: 12px; color: var(--muted) }
.sizes strong { font-size: 20px; color: var(--text) }
.sizes span::before { content: ''; display: inline-block; width: 18px; margin-right: 7px; vertical-align: middle;
  border-top: var(--width) var(--dash, solid) var(--ink) }
.floor { --ink: var(--floor); --width: 8px }
.served { --ink: var(--served); --width: 3px }
.reported { --ink: var(--reported); --width: 2px; --dash: dashed; stroke-dasharray: 5 4 }
svg { display: block; width: 100% }
svg text { fill: var(--muted); font-size: 12px }
.line { fill: none; stroke: var(--ink); stroke-width: var(--width); stroke-linejoin: round }
.grid { stroke: var(--rule) }
.gap { fill: var(--reported); opacity: .1 }
li { display: grid; grid-template-columns: 62px minmax(92px, max-content) 1fr; gap: 8px; align-items: baseline; justify-items: start;
  padding: 7px 0; border-top: 1px solid var(--rule); font-size: 13px }
li:first-child { border: 0 }
@media (max-width: 600px) {
  body { padding: 12px }
  section { padding: 12px }
  li { grid-template-columns: 62px 1fr; row-gap: 4px }
  li > :last-child { grid-column: 1 / -1 }
}
`;
