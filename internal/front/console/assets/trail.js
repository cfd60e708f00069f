// A message's trail, drawn with a lane for each group.
import { h, icon } from './dom.js';
import { moment, span } from './format.js';
import { retell, t } from './i18n.js';
import { eventKind, outcomes, status } from './labels.js';

/** @typedef {import('./dom.js').Json} Json */

/** How far apart events of several groups may be and share a column. @param {number} elapsed milliseconds since the first */
const together = elapsed => Math.max(20, elapsed / 20);

/**
 * Columns are in the order of time and not to its scale, since a trail mixes milliseconds with hours.
 * @param {Json[][]} lanes the first is the message's own
 * @returns {{at: number, events: Map<number, Json>}[]}
 */
function columnsOf(lanes) {
  const stored = Date.parse(lanes[0].find(e => e.kind !== 'born')?.time);
  // The producer's clock may be ahead, but it sent the message before it was stored.
  const timeOf = (/** @type {Json} */ e) => (e.kind === 'born' && stored ? Math.min(stored, Date.parse(e.time)) : Date.parse(e.time));
  const all = lanes.flatMap((events, lane) => events.map(event => ({ lane, event, at: timeOf(event) }))).sort((a, b) => a.at - b.at);
  const columns = [];
  for (const { lane, event, at } of all) {
    const last = columns.at(-1);
    if (!last || lane === 0 || last.events.has(0) || last.events.has(lane) || at - last.at > together(at - all[0].at)) {
      columns.push({ at, events: new Map() });
    }
    columns.at(-1).events.set(lane, event);
  }
  return columns;
}

/** @param {Json} event @param {string} [outcome] of its lane */
function stop(event, outcome) {
  const [label, ...usual] = eventKind(event.kind);
  const [look, shape] = event.kind === 'passed' && outcome === 'consumed' ? ['good', 'check'] : usual;
  return h(`span.stop.${look}`, { title: `${moment(event.time, true)}\n${retell(event.text)}` }, h('span.dot', icon(shape)), label);
}

/** @param {Json} story @param {Json[]} groups in the order of their lanes */
export function trail(story, groups) {
  const lanes = [story.timeline.filter(e => e.kind !== 'restricted'), ...groups.map(g => g.timeline)];
  const columns = columnsOf(lanes);
  const lane = (/** @type {number} */ index, /** @type {Json | undefined} */ group) => {
    const first = columns.findIndex(c => c.events.has(index));
    return h(`tr.${outcomes[group?.outcome]?.[1] ?? 'info'}`, { 'data-lane': group?.group ?? '' },
      h('th', { scope: 'row' }, group ? [group.group, h('div.outcome', status(group.outcome))] : h('span.muted', t('Producer and broker'))),
      columns.map((c, i) => h(`td.${first < 0 || i < first ? 'before' : i === first ? 'first' : 'after'}`,
        c.events.has(index) && stop(c.events.get(index), group?.outcome))),
      h('td.end', status(group ? group.outcome : story.state)));
  };
  return h('div.scroll', { tabindex: 0 }, h('table.trail',
    h('thead', h('tr', h('td'), columns.map((c, i) => h('th', { scope: 'col' }, i ? `+${span(c.at - columns[0].at)}` : moment(c.at).slice(11))), h('th.end', t('Now')))),
    h('tbody', lane(0), groups.map((g, i) => lane(i + 1, g)))));
}
