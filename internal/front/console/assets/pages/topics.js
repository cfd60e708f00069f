import { path } from '../api.js';
import { ask, change } from '../dialog.js';
import { h } from '../dom.js';
import { decimal, sum } from '../format.js';
import { t } from '../i18n.js';
import { badge } from '../labels.js';
import { button, card, count, empty, field, filters, heading, muted, offsetPager, row, table, tick, topicLink } from '../ui.js';
import { navigate } from '../view.js';
import { firstStep } from './overview.js';

/** @typedef {import('../dom.js').Json} Json */
/** @typedef {import('../view.js').View} View */

/** @param {Json} topic @returns {string} */
export const retentionOf = topic => [...new Set(topic.brokers.map(b => b.retention ?? t('Broker default')))].join(', ');

/** @param {Json} topic @returns {string} */
export const dedupOf = topic => [...new Set(topic.brokers.map(b => b.dedupWindow ?? t('Off')))].join(', ');

/** @param {Json} topic */
export const marksOf = topic => [
  topic.system && badge(t('System')),
  topic.brokers.some(b => !b.writable) && badge(t('No sends'), 'warn'), topic.brokers.some(b => !b.readable) && badge(t('No reads'), 'warn'),
];

/** @param {Json} share a topic on one broker, or nothing for a new one */
export const sizeFields = (share = {}) => [
  field(t('Queues on each broker'), 'queues', { type: 'number', min: 1, required: true, value: share.readQueues ?? 8 }),
  field(t('Retention'), 'retention', { value: share.retention, placeholder: t('Broker default') }, t('Such as 12h or 2d.')),
  field(t('De-duplication window'), 'dedupWindow', { value: share.dedupWindow, placeholder: t('Off') }, t('A send that is repeated within this time, such as 10m, is stored once.')),
];

function create() {
  ask(t('Create a topic'), {
    action: t('Create'), content: [field(t('Name'), 'topic', { required: true }), sizeFields()],
    run: async ({ topic, queues, retention, dedupWindow }) =>
      await change('/topics', { topic: topic.trim(), queues: Number(queues), retention: retention || undefined, dedupWindow: dedupWindow || undefined }) ?? navigate(path`/topics/${topic.trim()}`),
  });
}

/** @param {View} view */
export function topicsPage(view) {
  const search = view.pick('name', 'system', 'offset');
  return [
    heading(t('Topics'), { actions: button(t('Create a topic'), create, 'primary') }),
    card(null, null, filters(field(t('Name contains'), 'name', { value: search.name }), tick(t('System topics too'), 'system', search.system))),
    view.part(async read => {
      const page = await read('/topics', { ...search, stats: true });
      if (!page.total) return card(null, null, search.name ? empty(t('No name contains that')) : firstStep());
      return card(null, null, table(page.items,
        [t('Topic'), x => row(h('strong', topicLink(x.topic)), marksOf(x))], [t('Messages'), x => (x.groups ? count(x.messages) : muted('–')), 'number'],
        [t('In per second'), x => (x.perSecond ? decimal(x.perSecond) : muted('–')), 'number'], [t('Groups'), x => (x.groups ? count(x.groups.length) : muted('–')), 'number'],
        [t('Queues'), x => sum(x.brokers, b => b.writeQueues), 'number'], [t('Retention'), retentionOf], [t('Brokers'), x => x.brokers.map(b => b.broker).join(', ')],
      ), offsetPager(page, search.offset));
    }),
  ];
}
