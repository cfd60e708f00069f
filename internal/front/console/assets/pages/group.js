import { address, get, path, post } from '../api.js';
import { ask, change } from '../dialog.js';
import { h } from '../dom.js';
import { decimal, number, span, zone } from '../format.js';
import { t } from '../i18n.js';
import { badge } from '../labels.js';
import {
  bar, button, card, choice, count, empty, field, heading, incomplete, link, messageLink, muted, notice, offsetPager, pageSize, row, table, tick, tiles, time, topicLink,
} from '../ui.js';
import { navigate } from '../view.js';
import { deadLetterCount, isRetries, marksOf, retryPrefix, stuckQueues } from './groups.js';

/** @typedef {import('../dom.js').Json} Json */
/** @typedef {import('../view.js').View} View */

/** How many blocking messages are looked up. */
const shownBlockers = 10;

/** @param {Json} r a reset, or its preview */
const moves = r => [
  tiles([t('Skipped'), number(r.skipped), t('Never delivered')], [t('Replayed'), number(r.replayed), t('Delivered again')]),
  r.broadcasts && notice('warn', t('The group broadcasts, so only the clients that are running are moved, and the counts are not theirs.')),
  h('div.results', table(r.queues, [t('Broker'), q => q.broker], [t('Queue'), q => q.queueId, 'number'], [t('From'), q => q.from ?? '–', 'number'], [t('To'), q => q.to, 'number'],
    [t('Skipped'), q => count(q.skipped), 'number'], [t('Replayed'), q => count(q.replayed), 'number'])),
];

/** Shows what a reset would do, and only then offers to do it. @param {string} group @param {Json} request @returns {Promise<import('../dialog.js').Step>} */
async function preview(group, request) {
  const route = path`/groups/${group}/reset`;
  const planned = await post(route, { ...request, zone, dryRun: true });
  return {
    content: [notice('info', t('This is a preview. Nothing has changed yet.')), incomplete(planned.failures), moves(planned.data)],
    action: t('Reset'), danger: true, back: true,
    async run() {
      const done = await post(route, { ...request, zone });
      return { content: [notice('good', t('The offsets have moved.')), incomplete(done.failures), moves(done.data)] };
    },
  };
}

/** @param {string} group @param {string} topic */
function reset(group, topic) {
  const since = field(t('Time'), 'time', { required: true, placeholder: t('2h, or 2026-03-01 14:30') });
  const where = choice(t('Move to'), 'to', [['', t('A time')], ['start', t('The start: replay all')], ['end', t('The end: skip all')]]);
  where.addEventListener('change', ({ target }) => { since.hidden = since.control.disabled = Boolean(target.value); });
  ask(t('Reset {0} in {1}', group, topic), { action: t('Preview'), content: [where, since], run: values => preview(group, { topic, to: values.to || values.time }) });
}

/** @param {string} group @param {Json} q a queue with its topic */
const skip = (group, q) => ask(t('Skip the message'), {
  action: t('Preview'), content: h('p', t('The offset of the group moves past it. It stays stored, and can be redelivered from its page.')),
  run: () => preview(group, { topic: q.topic, broker: q.broker, queueId: q.queueId, offset: q.offset + 1 }),
});

/** @param {string} group @param {string} topic */
const forget = (group, topic) => ask(t('Forget the subscription'), {
  action: t('Forget'), danger: true, content: h('p', t('This deletes the offsets of {0} in {1}.', group, topic)),
  run: () => change(path`/groups/${group}/unsubscribe`, { topic }),
});

/** @param {Json} g */
function actions(g) {
  const base = path`/groups/${g.group}`, toggle = g.paused ? t('Resume') : t('Pause');
  return [
    h('a.button', { href: address('/timers', { topic: retryPrefix + g.group }) }, t('Pending retries')),
    button(toggle, () => ask(`${toggle} ${g.group}`, {
      action: toggle, run: () => change(`${base}/${g.paused ? 'resume' : 'pause'}`),
      content: h('p', g.paused ? t('Its consumers get messages again.') : t('Its consumers get no new messages until it is resumed. Nothing is lost meanwhile.')),
    }), g.paused ? 'primary' : ''),
    button(t('Change'), () => ask(t('Change {0}', g.group), {
      action: t('Save'), run: ({ maxRetries }) => change(`${base}/update`, { maxRetries: Number(maxRetries) }),
      content: field(t('Retries before a dead letter'), 'maxRetries', { type: 'number', min: 0, required: true, value: g.maxRetries }, t('A client that sets its own limit overrides this.')),
    })),
    button(t('Delete'), () => ask(t('Delete {0}', g.group), {
      action: t('Delete'), danger: true,
      content: [h('p', t('This deletes the group with its offsets and retries. Its consumers must have stopped.')), tick(t('Keep its dead letters'), 'keep', g.deadLetters)],
      run: async ({ keep }) => await change(`${base}/delete`, { keepDeadLetters: Boolean(keep) }) ?? navigate('/groups'),
    })),
  ];
}

/** @param {View} view @param {Json} g */
async function blockers(view, g) {
  const stuck = g.topics.flatMap(x => stuckQueues(x).map(q => ({
    ...q, topic: x.topic, leases: x.leases, offset: q.stuckOffset ?? 0, behind: q.lag.messages - 1 - ((q.stuckOffset ?? 0) - q.offset),
  })))
    .sort((a, b) => b.stuckMillis - a.stuckMillis).slice(0, shownBlockers);
  await Promise.all(stuck.map(async q => {
    q.message = await get(path`/topics/${q.topic}/message`, { broker: q.broker, queueId: q.queueId, offset: q.offset }, view.signal)
      .then(({ data }) => messageLink(data), error => muted(error.message));
  }));
  return stuck.length > 0 && card(t('Blocking messages'), null, table(stuck,
    [t('Message'), q => q.message], [t('Place'), q => t('{0}, queue {1}, offset {2}', `${q.topic}@${q.broker}`, String(q.queueId), String(q.offset))],
    [t('Held by'), q => h('code', q.owner)], [t('Held for'), q => span(q.stuckMillis), 'number'], [t('Behind it'), q => count(q.behind), 'number'],
    // Where a group leases, a reset would bring back what it has acknowledged.
    ['', q => !q.leases && button(t('Skip'), () => skip(g.group, q), 'small'), 'tight']));
}

/** @param {Json} g @param {Json} x one of its topics */
function reading(g, x) {
  const most = x.queues.reduce((best, q) => Math.max(best, q.lag.messages), 0);
  return card(
    row(topicLink(x.topic), x.filter && h('code.excerpt.muted', x.filter.expression), x.conflict && badge(t('Conflict'), 'bad'), x.abandoned && badge(t('Abandoned'))),
    [muted(t('{0} per second', decimal(x.perSecond))), button(t('Reset offsets'), () => reset(g.group, x.topic), 'small'),
      (x.abandoned || !g.members.length) && button(t('Forget'), () => forget(g.group, x.topic), 'small')],
    x.broadcasts ? empty(t('Broadcast'), t('Each client keeps its own offsets, so no lag is known.')) : table(x.queues,
      [t('Broker'), q => q.broker], [t('Queue'), q => q.queueId, 'number'], [t('Offset'), q => (q.committed ? number(q.offset) : muted('–')), 'number'],
      [t('End offset'), q => number(q.end), 'number'], [t('Lag'), q => [bar(q.lag.messages, most), count(q.lag.messages)]],
      [t('Oldest waiting'), q => (q.lag.messages ? span(q.lag.ageMillis) : muted('–')), 'number'],
      [t('Consumer'), q => row(q.owner ? h('code', q.owner) : muted(x.leases ? t('Shared by all') : '–'), q.locked && badge(t('In order')), q.unread && badge(t('Unread'), 'bad'), q.resetting && badge(t('Resetting'), 'warn'))]));
}

/** @param {Json} g @param {Json[]} topics those on this page */
function members(g, topics) {
  const subscription = (/** @type {Json} */ m, /** @type {Json} */ x) => {
    const filter = Object.hasOwn(m.subscriptions, x.topic) && m.subscriptions[x.topic];
    return (filter || x.conflict) && row(x.topic, filter ? h('code.excerpt', filter.expression) : muted(t('Not subscribed')), x.conflict && badge(t('Conflict'), 'bad'));
  };
  return card(t('Members'), null,
    g.topics.some(x => x.conflict) && notice('warn', t('The members differ in their subscriptions, so some messages reach none of them. Give all the same.')),
    g.members.length ? table(g.members,
      [t('Client'), m => row(h('code', m.client), m.addresses.length > 1 && badge(t('Shared id'), 'bad'))], [t('Address'), m => h('code', m.addresses.join(', '))],
      [t('Joined at'), m => time(m.joinedTime)], [t('Subscriptions'), m => topics.filter(x => !isRetries(x)).map(x => subscription(m, x))])
      : empty(t('No consumer is online'), t('Start one. Messages wait for the group until they expire.')));
}

/** @param {View} view @param {string} name */
export function groupPage(view, name) {
  heading(name);
  return view.part(async read => {
    const g = await read(path`/groups/${name}`);
    const topics = [...g.topics.filter(x => !isRetries(x)), ...g.topics.filter(x => isRetries(x) && x.queues.some(q => q.end > 0))];
    const from = Number(view.query.offset) || 0, items = topics.slice(from, from + pageSize);
    return [
      heading(name, { above: link('/groups', t('Groups')), beside: marksOf(g), actions: actions(g) }),
      tiles([t('Lag'), number(g.lag.messages), t('{0} in flight', g.lag.inFlight)], [t('Oldest waiting'), g.lag.messages ? span(g.lag.ageMillis) : '–'],
        [t('Members'), g.members.length], [t('Dead letters'), deadLetterCount(g)]),
      await blockers(view, g), members(g, items), items.map(x => reading(g, x)), offsetPager({ items, total: topics.length }, String(from)),
    ];
  }, 5000);
}
