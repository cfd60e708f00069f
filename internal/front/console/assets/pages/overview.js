import { get } from '../api.js';
import { chart } from '../chart.js';
import { h, icon } from '../dom.js';
import { bytes, compact, decimal, number, span, sum } from '../format.js';
import { t } from '../i18n.js';
import { badge, findings, status } from '../labels.js';
import { sentence } from '../sentence.js';
import { bar, card, copyable, count, empty, groupLink, heading, link, muted, notice, row, table, tiles, topicLink } from '../ui.js';

/** @typedef {import('../dom.js').Json} Json */
/** @typedef {import('../view.js').View} View */

const shownFindings = 6, step = 5000;

/** @param {Json} f */
const finding = f => h('li', status(f.severity), h('div',
  row(h('strong', findings[f.kind] ?? f.kind), f.group && groupLink(f.group), f.topic && topicLink(f.topic),
    f.kind === 'old-half-messages' && link('/transactions', t('Transactions'))),
  h('div', sentence(f.problem)), h('div.muted', t('Fix:'), ' ', sentence(f.fix))));

/** @param {Json} report */
function diagnosis(report) {
  const { findings: all } = report, rest = all.slice(shownFindings);
  if (!all.length) return notice('good', row(icon('check'), h('strong', t('The doctor finds nothing wrong.')), t('Brokers examined: {0}. Groups: {1}.', report.brokers, report.groups)));
  return card([t('Needs attention'), ' ', muted(all.length)], null, h('ul.findings', all.slice(0, shownFindings).map(finding)),
    rest.length > 0 && h('details', h('summary', t('{0} more', rest.length)), h('ul.findings', rest.map(finding))));
}

/**
 * Joins the brokers' samples on the times of the first one's, each with its latest by then.
 * @param {Json[]} trends @param {string} name @param {(a: number, b: number) => number} join @returns {[number, number][]}
 */
function across(trends, name, join) {
  const reached = trends.map(() => -1);
  return trends[0].samples.map(({ time }) => [Date.parse(time), trends.reduce((value, { samples }, i) => {
    while (Date.parse(samples[reached[i] + 1]?.time) <= Date.parse(time) + step / 2) reached[i]++;
    return join(value, samples[reached[i]]?.[name] ?? 0);
  }, 0)]);
}

/** @param {Json[]} trends */
function charts(trends) {
  trends.sort((a, b) => b.samples.length - a.samples.length);
  if (!trends[0].samples.length) return card(null, null, empty(t('No samples yet'), t('A broker takes one every 5 seconds, and keeps an hour of them.')));
  const total = (/** @type {string} */ name) => across(trends, name, (a, b) => a + b), worst = (/** @type {string} */ name) => across(trends, name, Math.max);
  const millis = (/** @type {string} */ name) => worst(name).map(([at, micros]) => [at, micros / 1000]);
  return h('div.columns',
    chart(t('Messages per second'), [{ name: t('In'), points: total('inPerSecond') }, { name: t('Out'), points: total('outPerSecond') }], compact),
    chart(t('Send latency'), [{ name: 'p50', points: millis('sendP50Micros') }, { name: 'p99', points: millis('sendP99Micros') }], span),
    chart(t('Lag'), [{ name: t('All groups'), points: total('lag') }], compact),
    chart(t('Disk'), [{ name: t('Fullest'), points: worst('diskPercent') }], percent => `${decimal(percent)}%`, 100));
}

/** @param {Json} b */
function condition(b) {
  if (b.refusal) return badge(t('Refuses sends'), 'bad');
  return b.readable && b.writable ? badge(t('Running'), 'good') : badge(t('Closed'), 'warn');
}

/** @param {Json[]} brokers */
function brokerCards(brokers) {
  const replicas = brokers.flatMap(b => b.replicas ?? []);
  return [
    card(t('Brokers'), null, table(brokers,
      [t('Broker'), b => h('strong', b.broker)], [t('Address'), b => h('code', b.address)], [t('State'), condition],
      [t('Replicas'), b => b.replicas?.length ?? muted(t('Alone'))], [t('Running for'), b => span(Date.parse(b.time) - Date.parse(b.startedTime))],
      [t('Log'), b => bytes(b.logBytes), 'number'], [t('Disk'), b => [bar(b.diskBytes - b.diskFreeBytes, b.diskBytes), t('{0} free', bytes(b.diskFreeBytes))]])),
    replicas.length > 0 && card(t('Replicas'), null, table(replicas,
      [t('Broker'), r => r.broker], [t('Replica'), r => h('code', r.peer)], [t('Role'), r => status(r.role)], [t('State'), r => [status(r.health), ' ', muted(r.reason)]],
      [t('Entries behind'), r => count(r.lagEntries), 'number'], [t('Term'), r => r.term, 'number'])),
  ];
}

/** @param {Json[]} brokers */
function figures(brokers) {
  const total = (/** @type {string} */ name) => sum(brokers, b => b[name]);
  return tiles(
    [t('In per second'), compact(total('inPerSecond')), t('Over the last minute')], [t('Out per second'), compact(total('outPerSecond')), t('Over the last minute')],
    [t('Timers and retries'), link('/timers', number(total('timers'))), t('{0} overdue', total('overdueTimers'))],
    [t('Open transactions'), link('/transactions', number(total('uncommitted') + total('unresolved'))), t('{0} unresolved', total('unresolved'))]);
}

export const firstStep = () => empty(t('No topics yet'), t('A first send creates one. Point a RocketMQ client at the name server, or try this and then search for the key:'),
  copyable('contrail send orders hello --key order-1042'));

/** @param {View} view */
export function overviewPage(view) {
  const cluster = async (/** @type {import('../view.js').Read} */ read) => {
    const [brokers, trends] = await Promise.all([read('/brokers'), read('/trends')]);
    return [figures(brokers), charts(trends), brokerCards(brokers)];
  };
  // A failure is reported by the parts around it.
  const welcome = () => get('/topics', { limit: 1 }, view.signal).then(({ data }) => !data.total && card(null, null, firstStep()), () => null);
  return [
    heading(t('Overview')),
    view.session.demo && notice('info', t('This is a demo shop, and some of it is broken on purpose.'), ' ', link('/search?term=order-1042', t('See what became of order-1042'))),
    view.part(async () => {
      const refused = !view.session.admin && await get('/brokers', {}, view.signal).then(() => false, error => error.status === 403);
      if (!refused) return [view.part(async read => diagnosis(await read('/doctor')), 15e3), view.session.admin && view.part(welcome), view.part(cluster, step)];
      return card(null, null, empty(t('This account may not read the cluster'), t('The overview needs Get on the cluster. Search for a message above, or open a topic or a group.')));
    }),
  ];
}
