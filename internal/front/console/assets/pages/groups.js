import { address, path } from '../api.js';
import { ask, change } from '../dialog.js';
import { h } from '../dom.js';
import { number, span } from '../format.js';
import { t } from '../i18n.js';
import { badge } from '../labels.js';
import { bar, button, card, choice, count, empty, field, filters, groupLink, heading, link, muted, offsetPager, row, table, topicLink } from '../ui.js';
import { navigate } from '../view.js';

/** @typedef {import('../dom.js').Json} Json */
/** @typedef {import('../view.js').View} View */

export const retryPrefix = '%RETRY%';

/** @param {Json} x one of a group's topics */
export const isRetries = x => x.topic.startsWith(retryPrefix);

/** The queues of a group's topic whose consumer has had one message for two of its commits. @param {Json} x @returns {Json[]} */
export const stuckQueues = x => x.queues.filter(q => q.stuckMillis >= 10e3);

/** @param {Json} g */
export const marksOf = g => [
  g.paused ? badge(t('Paused'), 'warn') : g.members.length ? badge(t('Online'), 'good') : badge(t('Offline'), g.lag.messages ? 'warn' : 'plain'),
  g.topics.some(x => x.conflict) && badge(t('Conflict'), 'bad'),
  g.topics.some(x => stuckQueues(x).length) && badge(t('Stuck'), 'bad'),
  g.topics.some(x => x.broadcasts) && badge(t('Broadcast')),
];

/** @param {Json} g */
export const deadLetterCount = g => (g.deadLetters ? link(address('/dead-letters', { group: g.group }), number(g.deadLetters)) : muted('0'));

/** @param {Json[]} groups @param {string} [topic] narrows the lag to one */
export function groupTable(groups, topic) {
  const reading = (/** @type {Json} */ g) => g.topics.find(x => x.topic === topic) ?? g;
  const most = Math.max(...groups.map(g => reading(g).lag.messages));
  const own = (/** @type {Json} */ g) => g.topics.filter(x => !isRetries(x));
  return table(groups,
    [t('Group'), g => h('strong', groupLink(g.group))], [t('State'), g => row(marksOf(g))],
    [t('Lag'), g => [bar(reading(g).lag.messages, most), count(reading(g).lag.messages)]],
    topic ? [t('Filter'), g => h('code.excerpt', reading(g).filter?.expression)]
      : [t('Topics'), g => row(own(g).slice(0, 3).map(x => topicLink(x.topic)), own(g).length > 3 && muted(t('{0} more', own(g).length - 3)))],
    [t('Members'), g => count(g.members.length), 'number'],
    [t('Oldest waiting'), g => (reading(g).lag.messages ? span(reading(g).lag.ageMillis) : muted('–')), 'number'], [t('Dead letters'), deadLetterCount, 'number']);
}

function create() {
  ask(t('Create a group'), {
    action: t('Create'), content: field(t('Name'), 'group', { required: true }),
    run: async ({ group }) => await change('/groups', { group: group.trim() }) ?? navigate(path`/groups/${group.trim()}`),
  });
}

/** @param {View} view */
export function groupsPage(view) {
  const search = { sort: 'lag', ...view.pick('name', 'sort', 'offset') };
  return [
    heading(t('Groups'), { actions: button(t('Create a group'), create, 'primary') }),
    card(null, null, filters(field(t('Name contains'), 'name', { value: search.name }),
      choice(t('Sort by'), 'sort', [['lag', t('Lag')], ['name', t('Name')], ['deadLetters', t('Dead letters')]], search.sort))),
    view.part(async read => {
      const page = await read('/groups', search);
      if (page.total) return card(null, null, groupTable(page.items), offsetPager(page, search.offset));
      return card(null, null, search.name ? empty(t('No name contains that')) : empty(t('No groups yet'), t('Start a consumer, and its group appears here with its lag.')));
    }, 10e3),
  ];
}
