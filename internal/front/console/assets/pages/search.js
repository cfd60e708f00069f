import { get, path } from '../api.js';
import { excerpt } from '../body.js';
import { exportLink } from '../bulk.js';
import { h } from '../dom.js';
import { moment, zone } from '../format.js';
import { retell, t } from '../i18n.js';
import { badge, outcomes, status } from '../labels.js';
import { card, cursorPager, empty, field, filters, heading, link, messageLink, notice, row, table, tick, time, topicLink } from '../ui.js';
import { navigate } from '../view.js';

/** @typedef {import('../dom.js').Json} Json */
/** @typedef {import('../view.js').View} View */

export const filterNames = ['term', 'prefix', 'topic', 'tag', 'where', 'grep', 'since', 'until'];

/** The fields of a search. @param {Json} query @param {boolean} withTopic */
export const searchFields = (query, withTopic) => [
  field(t('Id or key'), 'term', { value: query.term, placeholder: 'order-1042' }),
  withTopic && field(t('Topic'), 'topic', { value: query.topic }),
  field(t('Tag'), 'tag', { value: query.tag }),
  field(t('Properties (SQL92)'), 'where', { value: query.where, placeholder: "region = 'eu'" }),
  field(t('Body contains'), 'grep', { value: query.grep }),
  field(t('Since'), 'since', { value: query.since, placeholder: t('2h, or 2026-03-01 14:30') }),
  field(t('Until'), 'until', { value: query.until, placeholder: t('Now') }),
  tick(t('Key prefix'), 'prefix', query.prefix),
];

/** @param {Json[]} messages @param {{withTopic?: boolean, trails?: Map<string, Json>}} [options] */
export const messageTable = (messages, { withTopic, trails } = {}) => table(messages,
  [t('Key'), messageLink], withTopic && [t('Topic'), m => topicLink(m.topic)], [t('State'), m => fate(m, trails?.get(m.offsetId))],
  [t('Tag'), m => m.tag], [t('Stored at'), m => time(m.storeTime, true)], [t('Body'), excerpt, 'wide']);

/** @param {Json} m @param {Json | undefined} story */
function fate(m, story) {
  if (m.state !== 'stored' || !story?.groups.length) {
    return row(status(m.state), [...new Set(m.copies?.map(c => c.kind))].filter(kind => kind !== 'held').map(status));
  }
  return row(Object.entries(outcomes).map(([outcome, [label, tone]]) => {
    const groups = story.groups.filter(g => g.outcome === outcome).map(g => g.group);
    return groups.length > 0 && h('span', { title: groups.join(', ') }, badge(groups.length > 1 ? `${label} ×${groups.length}` : label, tone));
  }));
}

/** @param {Json} m a message that its broker no longer has */
const gone = m => t('It was stored in {0}, but: {1}', m.topic, retell(m.reason));

/** Names the matches that are gone, beside those that are left. @param {Json | undefined} why */
export const goneNotices = why => (why?.removed ?? []).map(m => notice(m.state === 'lost' ? 'bad' : 'warn', h('code', m.offsetId), ' ', gone(m)));

/** Says what was searched in vain. @param {Json} result @param {string | undefined} term */
export const nothingFound = (result, term) => empty(t('No message was found'),
  result.noSuchTopic && t('No broker has that topic. Letter case matters.'),
  result.expired && t('That id is in a part of the log that has expired.'),
  /\S\s+\S/.test(term ?? '') && t('A space separates keys, so search for one word.'),
  ...(result.removed ?? []).map(gone),
  ...result.searched.map(b => (b.oldestTime ? t('The data of {0} reaches back to {1}.', b.broker, moment(b.oldestTime)) : t('{0} holds no messages.', b.broker))),
  !result.complete && t('It may be on a broker that failed. Search again when that answers.'),
  term && result.complete && !result.expired && !result.removed?.length && t('If no filter hides it, it was not stored within that time, or was sent without this key. Look in the log of the producer.'));

/** @param {Json} b */
const caveats = b => [
  b.apache && notice('warn', t('{0} is an Apache broker, whose index may lack messages.', b.broker)),
  b.unreadable && notice('warn', t('Bodies that {0} could not decompress: {1}.', b.broker, b.unreadable)),
];

/** A page of a search's results. @param {View} view @param {Json} search @param {boolean} withTopic */
export const results = (view, search, withTopic) => view.part(async read => {
  const { cursor } = view.query, { term } = search;
  const page = await read('/messages', { ...search, cursor, zone });
  // The list stands without outcomes where a broker cannot give them.
  const why = term && !search.prefix && !cursor
    ? await get('/trails', { term, topic: search.topic, limit: 50, zone }, view.signal).then(answer => answer.data, () => undefined) : undefined;
  // One message is shown as its trail, unless that would hide a broker that has not answered, or a message that is gone.
  if (withTopic && page.items.length === 1 && Object.keys(view.query).join() === 'term' && page.complete && !why?.removed.length) {
    navigate(path`/messages/${page.items[0].offsetId}`, true);
    return null;
  }
  if (!page.items.length) return [page.searched.map(caveats), card(null, null, nothingFound({ ...page, removed: why?.removed }, term), cursorPager(page, cursor))];
  const trails = new Map(why?.items.map(story => [story.offsetId, story]));
  return [page.searched.map(caveats), goneNotices(why),
    card(t('Newest first'), exportLink('/messages', { ...search, zone }, 'messages'), messageTable(page.items, { withTopic, trails }), cursorPager(page, cursor))];
});

/** @param {View} view */
export function searchPage(view) {
  const search = view.pick(...filterNames);
  return [
    heading(t('Messages')), card(null, null, filters(searchFields(search, true))),
    search.term || search.topic ? results(view, search, true) : card(null, null, empty(t('Give an id, a key or a topic'),
      t('An order number is enough, if the producer sent it as a key. Every topic of every broker is searched.'),
      view.session.demo && link('/search?term=order-1042', t('See what became of order-1042')))),
  ];
}
