import { address, path } from '../api.js';
import { excerpt } from '../body.js';
import { exportLink, selection } from '../bulk.js';
import { h } from '../dom.js';
import { number, zone } from '../format.js';
import { t } from '../i18n.js';
import { status } from '../labels.js';
import { card, choice, cursorPager, empty, filters, groupLink, heading, link, messageLink, muted, offsetPager, row, table, tick, time, topicLink } from '../ui.js';
import { marksOf } from './groups.js';
import { filterNames, searchFields } from './search.js';

/** @typedef {import('../dom.js').Json} Json */
/** @typedef {import('../view.js').View} View */

/** @param {View} view */
const byGroup = view => view.part(async read => {
  const page = await read('/groups', { sort: 'deadLetters', ...view.pick('offset') }), items = page.items.filter(g => g.deadLetters);
  if (!items.length) return card(null, null, empty(t('No dead letters'), t('A message that fails all its retries appears here, and can be sent again once the consumer is mended.')));
  return card(null, null, table(items,
    [t('Group'), g => h('strong', link(address('/dead-letters', { group: g.group }), g.group))], [t('State'), g => row(marksOf(g))],
    [t('Dead letters'), g => number(g.deadLetters), 'number'], [t('Oldest'), g => time(g.oldestDeadLetterTime)],
  ), offsetPager({ items, total: items.length < page.items.length ? Number(view.query.offset ?? 0) + items.length : page.total }, view.query.offset));
});

/** @param {View} view @param {string} group @param {Json} search */
const ofGroup = (view, group, search) => view.part(async read => {
  const route = path`/groups/${group}/dead-letters`, { cursor } = view.query;
  const page = await read(route, { ...search, cursor });
  if (!page.items.length) return card(null, null, empty(t('No message was found'), t('Widen the search, or choose another outcome.')), cursorPager(page, cursor));
  const dead = page.items[0].outcome === 'dead-lettered';
  const { column, buttons } = selection(page, cursor, { ...search, prefix: Boolean(search.prefix) }, [{
    title: t('Redrive'), route: `${route}/redrive`, word: r => r.result, effect: t('They are sent again to {0} alone, oldest first.', group),
    fields: () => [
      tick(t('Also those that have been redelivered before'), 'again'),
      tick(t('Republish instead, to EVERY group of the topic. A group that broadcasts or polls needs this.'), 'republish'),
    ],
  }]);
  return card(t('Newest first'), [exportLink(route, search, 'dead-letters'), buttons], table(page.items, column,
    [t('Key'), messageLink], [t('Topic'), m => topicLink(m.topic)], [t('Stored at'), m => time(m.storeTime)],
    [t('State'), m => status(m.redeliveredAs ? 'redelivered' : m.outcome)],
    dead && [t('Attempts'), m => m.reconsumeTimes, 'number'], [t('Body'), excerpt, 'wide'],
  ), cursorPager(page, cursor));
});

/** @param {View} view */
export function deadLettersPage(view) {
  const { group } = view.query, search = { ...view.pick('outcome', ...filterNames), zone };
  if (!group) return [heading(t('Dead letters')), byGroup(view)];
  return [
    heading(t('Dead letters of {0}', group), { above: link('/dead-letters', t('Dead letters')), below: muted(t('Group'), ' ', groupLink(group)) }),
    card(null, null, filters(h('input', { type: 'hidden', name: 'group', value: group }),
      choice(t('Outcome'), 'outcome', [
        ['', t('Dead-lettered')], ['skipped', t('Skipped')], ['filtered', t('Filtered')], ['unknown', t('Unknown')],
      ], search.outcome), searchFields(search, true))),
    ofGroup(view, group, search),
  ];
}
