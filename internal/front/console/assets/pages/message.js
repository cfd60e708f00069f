import { address, post } from '../api.js';
import { bodyCard } from '../body.js';
import { ask, toast } from '../dialog.js';
import { fill, h } from '../dom.js';
import { zone } from '../format.js';
import { t } from '../i18n.js';
import { badge, eventKind, outcomes, status } from '../labels.js';
import { sentence } from '../sentence.js';
import { trail } from '../trail.js';
import { button, card, copyable, empty, facts, groupLink, heading, link, messageName, muted, notice, row, table, tick, time, topicLink } from '../ui.js';
import { goneNotices, nothingFound } from './search.js';

/** @typedef {import('../dom.js').Json} Json */
/** @typedef {import('../view.js').View} View */

/** Lanes begin with what needs a person. */
const urgency = ['dead-lettered', 'retrying', 'skipped', 'unknown', 'waiting', 'delivered', 'filtered', 'consumed'];

/** @param {Json[]} timeline */
const eventList = timeline => timeline.length > 0 && h('details', h('summary', t('Events: {0}', timeline.length)),
  h('ol.events', timeline.map(e => h('li', time(e.time, true), h('strong', eventKind(e.kind)[0]), sentence(e.text)))));

/** @param {Json} story @param {Json} g */
function redeliver(story, g) {
  ask(t('Redeliver to {0}', g.group), {
    action: t('Redeliver'),
    content: [
      h('p', t('{0} is sent again to this group, and to no other. It has all its retries before it.', messageName(story))),
      ['consumed', 'delivered', 'waiting', 'retrying'].includes(g.outcome) && notice('warn', t('The group has it or will get it anyway, so this makes a duplicate.')),
      tick(t('Republish instead, to EVERY group of the topic. A group that broadcasts or polls needs this.'), 'republish'),
    ],
    async run({ republish }) {
      const { data } = await post('/redeliveries', { term: story.offsetId, group: g.group, republish: Boolean(republish) });
      if (data.warning) return { content: [status(data.result), notice('warn', data.warning)] };
      toast(republish ? t('Republished') : t('Redelivered'));
    },
  });
}

/** @param {Json} story @param {Json} g */
function verdict(story, g) {
  const [, tone, words] = outcomes[g.outcome] ?? outcomes.unknown;
  return h(`li.${tone}`, { 'data-group': g.group },
    h('div.who', h('strong', groupLink(g.group)), row(status(g.outcome),
      g.evidence === 'seen' ? h('small.muted', { title: t('The broker did this, or was told so.') }, t('seen'))
        : h('small.muted', { title: t('This follows from the offsets of the group.') }, t('inferred')))),
    h('div.what', h('strong', words), facts([t('Why'), sentence(g.reason)], [t('Next'), g.next && sentence(g.next)]), eventList(g.timeline)),
    h('div', story.state === 'stored' && button(t('Redeliver'), () => redeliver(story, g), g.outcome === 'dead-lettered' ? 'primary' : '')));
}

/** @param {Json} story */
function pendingNotice(story) {
  const list = { scheduled: '/timers', uncommitted: '/transactions', unresolved: '/transactions' }[story.state];
  return list && notice('info', story.state === 'scheduled' ? t('It is held until its time.') : t('It is held until its transaction has a verdict.'), ' ',
    link(address(list, { term: story.offsetId }), story.state === 'scheduled' ? t('Cancel it') : t('Commit it or roll it back')));
}

/** @param {Json} story */
function fate(story) {
  const groups = [...story.groups].sort((a, b) => urgency.indexOf(a.outcome) - urgency.indexOf(b.outcome));
  const restricted = story.timeline.some(e => e.kind === 'restricted');
  return [
    heading(messageName(story), {
      above: link('/search', t('Messages')), beside: [story.tag && badge(story.tag), story.state !== 'stored' && status(story.state)],
      below: [h('span', t('Topic'), ' ', topicLink(story.topic)), h('span', t('Stored at'), ' ', time(story.storeTime, true)), muted(`UTC${zone}`)],
    }),
    pendingNotice(story),
    card(t('Trail'), restricted && muted(t('Only the groups that this account may read are shown.')), trail(story, groups), eventList(story.timeline)),
    card(t('What became of it'), null, groups.length ? h('ul.verdicts', groups.map(g => verdict(story, g)))
      : empty(t('No group has consumed it'), restricted ? t('Only the groups that this account may read are shown.') : t('No group has ever subscribed to this topic. Start a consumer of it.'))),
  ];
}

/** RocketMQ's own properties, which are in capitals, come last. @param {string[]} a @param {string[]} b */
const ownFirst = ([a], [b]) => Number(a === a.toUpperCase()) - Number(b === b.toUpperCase());

/** @param {Json} m @param {string | undefined} form of the body */
const contents = (m, form) => [
  h('div.columns', bodyCard(m, form),
    card(t('Properties'), null, facts(...Object.entries(m.properties).sort(ownFirst).map(([name, value]) => [name, h('code', value)])))),
  card(t('Record'), null, facts(
    [t('Unique key'), m.uniqueKey && copyable(m.uniqueKey)], [t('Offset id'), copyable(m.offsetId)],
    [t('Keys'), m.keys.length > 0 && row(m.keys.map(term => link(address('/search', { term, list: 'all' }), term)))],
    [t('Place'), m.queueOffset < 0 ? m.broker : t('{0}, queue {1}, offset {2}', m.broker, String(m.queueId), String(m.queueOffset))],
    [t('Producer'), h('code', m.bornHost)], [t('Sent at'), time(m.bornTime, true)], [t('Due at'), m.dueTime && time(m.dueTime)], [t('Checks'), m.checks])),
  m.copies?.length > 0 && card(t('Copies'), m.moreCopies && muted(t('{0} more', m.moreCopies)), table(m.copies,
    [t('Kind'), c => status(c.kind)], [t('Topic'), c => c.topic], [t('Stored at'), c => time(c.storeTime, true)], [t('Broker'), c => c.broker], [t('Offset id'), c => h('code', c.offsetId)])),
];

/** @param {View} view @param {string} id */
export function messagePage(view, id) {
  // The body is drawn again only for a new copy, so that it keeps its place while the trail moves on.
  const below = h('div.stack');
  let drawn;
  heading(id);
  return [view.part(async read => {
    const found = await read('/trails', { term: id, limit: 1, zone }), [story] = found.items;
    if (!story) return [heading(id), card(null, null, nothingFound(found, id))];
    const version = `${story.offsetId} ${story.copies?.length}`;
    if (version !== drawn) fill(below, contents(story, new URLSearchParams(location.search).get('body')));
    drawn = version;
    return [found.more && notice('info', t('This is the newest of several messages.'), ' ', link(address('/search', { term: id }), t('List them'))), goneNotices(found), fate(story)];
  }, 3000), below];
}
