// The API's words, as people read them. One that is not known here is shown as it is.
import { h } from './dom.js';
import { t } from './i18n.js';

/** @typedef {'good' | 'bad' | 'warn' | 'info' | 'plain' | 'odd'} Tone */

/** @type {Record<string, [label: string, tone: Tone, verdict: string]>} */
export const outcomes = {
  consumed: [t('Consumed'), 'good', t('The group has consumed it.')],
  delivered: [t('Delivered'), 'info', t('A consumer has it, and has not confirmed it yet.')],
  waiting: [t('Waiting'), 'info', t('The group has not got to it yet.')],
  retrying: [t('Retrying'), 'warn', t('The consumer failed, and will get it again.')],
  'dead-lettered': [t('Dead-lettered'), 'bad', t('Every attempt failed. Mend the consumer, then redeliver it.')],
  filtered: [t('Filtered'), 'plain', t('The filter of this group left it out.')],
  skipped: [t('Skipped'), 'odd', t('The group never got it, and will not by itself.')],
  unknown: [t('Unknown'), 'plain', t('The broker cannot tell whether the group consumed it.')],
};

/** @type {Record<string, [label: string, tone: Tone]>} */
const words = {
  ...outcomes,
  stored: [t('Stored'), 'plain'], scheduled: [t('Scheduled'), 'info'], recalled: [t('Recalled'), 'odd'], expired: [t('Expired'), 'plain'],
  deleted: [t('Deleted'), 'plain'], lost: [t('Lost'), 'bad'],
  uncommitted: [t('Uncommitted'), 'warn'], unresolved: [t('Unresolved'), 'bad'], 'rolled-back': [t('Rolled back'), 'odd'],
  redelivered: [t('Redelivered'), 'good'], 'already-redelivered': [t('Already redelivered'), 'plain'], refused: [t('Refused'), 'bad'],
  committed: [t('Committed'), 'good'], held: [t('Held'), 'plain'], duplicate: [t('Duplicate'), 'warn'], retry: [t('Retry'), 'warn'],
  'dead-letter': [t('Dead letter'), 'bad'], republished: [t('Republished'), 'info'],
  leader: [t('Leader'), 'info'], follower: [t('Follower'), 'plain'], joining: [t('Joining'), 'warn'], learner: [t('Learner'), 'plain'],
  current: [t('Current'), 'good'], behind: [t('Behind'), 'warn'], copying: [t('Copying'), 'warn'], unreachable: [t('Unreachable'), 'bad'],
  error: [t('Error'), 'bad'], warning: [t('Warning'), 'warn'],
};

/** @param {string} text @param {Tone} [tone] */
export const badge = (text, tone = 'plain') => h(`span.badge.${tone}`, text);

/** @param {string} word a state, an outcome, a result, a kind of copy, a role or a severity */
export const status = word => badge(words[word]?.[0] ?? word, words[word]?.[1]);

/** @type {Record<string, [label: string, tone: Tone, icon: string]>} */
const events = {
  parked: [t('Held'), 'info', 'stored'],
  born: [t('Sent'), 'info', 'arrow'], stored: [t('Stored'), 'info', 'stored'], duplicate: [t('Duplicate'), 'warn', 'again'],
  committed: [t('Committed'), 'good', 'check'], released: [t('Released'), 'info', 'timers'], republished: [t('Republished'), 'odd', 'again'],
  recalled: [t('Recalled'), 'odd', 'cross'], 'rolled-back': [t('Rolled back'), 'odd', 'cross'], unresolved: [t('Unresolved'), 'bad', 'alert'],
  contradicted: [t('Contradicted'), 'bad', 'alert'], cut: [t('Cut short'), 'plain', 'alert'], absent: [t('Original gone'), 'plain', 'alert'],
  delivered: [t('Delivered'), 'info', 'arrow'], filtered: [t('Filtered'), 'plain', 'filter'], passed: [t('Offset passed'), 'plain', 'past'],
  rewound: [t('Rewound'), 'odd', 'again'], failed: [t('Failed'), 'warn', 'cross'], 'dead-lettered': [t('Dead-lettered'), 'bad', 'cross'],
  redelivered: [t('Redelivered'), 'odd', 'again'], acknowledged: [t('Acknowledged'), 'good', 'check'], deferred: [t('Deferred'), 'warn', 'timers'],
  deduplicated: [t('De-duplicated'), 'plain', 'again'],
  trace: [t('Client trace'), 'plain', 'overview'], copied: [t('Copied'), 'odd', 'copy'], restricted: [t('Restricted'), 'plain', 'accounts'],
};

/** @param {string} kind */
export const eventKind = kind => events[kind] ?? [kind, 'plain', 'alert'];

/** @type {Record<string, string>} */
export const findings = {
  'name-server-down': t('A name server is down'), 'no-broker': t('There is no broker'), unreachable: t('A broker cannot be reached'),
  'not-examined': t('A broker was not examined'), disk: t('A disk is filling up'), closed: t('A broker is closed'),
  draining: t('A broker is being drained'), 'uneven-brokers': t('Brokers are set up unevenly'),
  'old-half-messages': t('Transactions have no verdict'), 'conflicting-subscriptions': t('Subscriptions conflict'),
  'shared-client-id': t('Clients share an id'), 'more-consumers-than-queues': t('More consumers than queues'), paused: t('A group is paused'),
  'no-consumer': t('No consumer is online'), 'unread-queue': t('Nobody reads a queue'), 'stuck-queue': t('A queue is stuck'),
  'growing-lag': t('Lag is growing'), 'expiring-backlog': t('A backlog is about to expire'), 'expiring-dead-letters': t('Dead letters are about to expire'),
  'no-leader': t('A replica group has no leader'), 'replica-down': t('A replica is down'), 'replica-behind': t('A replica is behind'),
  'replica-damaged': t('A replica is damaged'), 'no-failover': t('A replica group cannot fail over'), 'no-slave': t('A master has no slave'),
  damaged: t('A broker has damaged data'), 'view-repaired': t('A view was rebuilt'), clock: t('A clock is, or was, wrong'),
};
