// Timers and transactions: the messages that are in no queue yet.
import { exportLink, selection } from '../bulk.js';
import { h } from '../dom.js';
import { relative } from '../format.js';
import { t } from '../i18n.js';
import { status } from '../labels.js';
import { card, copyable, count, cursorPager, empty, field, filters, heading, messageLink, muted, table, time, topicLink } from '../ui.js';
import { retryPrefix } from './groups.js';

/** @typedef {import('../dom.js').Json} Json */
/** @typedef {import('../view.js').View} View */

/**
 * @param {View} view @param {string} kind
 * @param {{title: string, note?: string, none: Node, actions: import('../bulk.js').Action[], columns: any[]}} parts
 */
function pendingPage(view, kind, { title, note, none, actions, columns }) {
  const search = view.pick('term', 'topic'), { cursor } = view.query;
  return [
    heading(title, { below: note }),
    card(null, null, filters(field(t('Id or key'), 'term', { value: search.term, placeholder: 'order-1042' }), field(t('Topic'), 'topic', { value: search.topic }))),
    view.part(async read => {
      const page = await read(`/${kind}`, { ...search, cursor });
      if (!page.items.length) return card(null, null, Object.keys(search).length ? empty(t('Nothing that matches is pending')) : none, cursorPager(page, cursor));
      const { column, buttons } = actions.length ? selection(page, cursor, search, actions) : {};
      return card(t('Pending'), [exportLink(`/${kind}`, search, kind), buttons],
        table(page.items, column, [t('Key'), messageLink], [t('Topic'), m => topicLink(m.topic)], ...columns), cursorPager(page, cursor));
    }),
  ];
}

/** @param {string} word for a message that was settled */
const unlessRefused = word => (/** @type {Json} */ result) => (result.refusal ? 'refused' : word);

/** @param {View} view */
const listsRetries = view => view.query.topic?.startsWith(retryPrefix);

/** @param {View} view */
export const timersPage = view => pendingPage(view, 'timers', {
  title: t('Timers'),
  note: listsRetries(view) ? t('These are the retries of a group. They cannot be cancelled.')
    : t('Retries wait too, and the overview counts them. They are listed from the page of their group.'),
  none: empty(t('No timers are pending'), t('A message that is sent with a delay waits here until its time:'), copyable('contrail send orders hello --delay 10m')),
  actions: listsRetries(view) ? [] : [{ title: t('Cancel timers'), route: '/timers/cancel', danger: true, word: unlessRefused('recalled'), effect: t('They will never be delivered. This is final.') }],
  columns: [[t('Due at'), m => [time(m.dueTime), ' ', muted(relative(m.dueTime))]], [t('Stored at'), m => time(m.storeTime)], [t('Broker'), m => m.broker]],
});

/** @param {View} view */
export const transactionsPage = view => pendingPage(view, 'transactions', {
  title: t('Transactions'),
  none: empty(t('No transactions are open'), t('A half message waits here until its producer commits it or rolls it back. If the producer never does, you can.')),
  actions: [
    { title: t('Commit'), route: '/transactions/commit', danger: true, word: unlessRefused('committed'), effect: t('They will be delivered. Check the database of the producer first: this is final.') },
    { title: t('Roll back'), route: '/transactions/rollback', danger: true, word: unlessRefused('rolled-back'), effect: t('They will never be delivered. This is final.') },
  ],
  columns: [
    [t('State'), m => status(m.state)], [t('Producer group'), m => h('code', m.producerGroup)], [t('Checks'), m => count(m.checks ?? 0), 'number'],
    [t('Stored at'), m => [time(m.storeTime), ' ', muted(relative(m.storeTime))]],
  ],
});
