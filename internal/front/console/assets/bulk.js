// Choosing messages in a list, and changing them with progress and a result for each.
import { apiAddress, lines } from './api.js';
import { ask } from './dialog.js';
import { h } from './dom.js';
import { number } from './format.js';
import { t } from './i18n.js';
import { status } from './labels.js';
import { button, messageLink, notice, row, save, table } from './ui.js';

/** @typedef {import('./dom.js').Json} Json */

/**
 * A change of many messages. word gives the status of one result, and fields go into the request.
 * @typedef {{title: string, route: string, effect: string, danger?: boolean, fields?: () => import('./dom.js').Child, word: (result: Json) => string}} Action
 */

const shownResults = 200;

/** The API's limit, beyond which it changes nothing. */
const maxBulk = 100_000;

/** @param {Json[]} results @param {Action} action */
function report(results, action) {
  const failed = (/** @type {Json} */ r) => Number(['refused', 'unknown'].includes(action.word(r)));
  const counts = new Map();
  for (const r of results) counts.set(action.word(r), (counts.get(action.word(r)) ?? 0) + 1);
  const warning = results.find(r => r.warning)?.warning;
  return [
    row([...counts].map(([word, n]) => h('span.tally', status(word), ' ', number(n))),
      results.length > 0 && button(t('Download all results'), () => save('results.jsonl', results.map(r => `${JSON.stringify(r)}\n`)), 'small')),
    warning && notice('warn', warning),
    results.length > 0 && h('div.results', table([...results].sort((a, b) => failed(b) - failed(a)).slice(0, shownResults),
      [t('Message'), messageLink], [t('Result'), r => status(action.word(r))], [t('Reason'), r => r.reason ?? r.refusal])),
  ];
}

/** @param {Action} action @param {Json} request @param {string} scope says which messages are meant */
function run(action, request, scope) {
  ask(action.title, {
    content: [h('p', h('strong', scope), ' ', action.effect), action.fields?.()], action: action.title, danger: action.danger,
    async run(values, { show, signal }) {
      const progress = h('progress'), done = h('span', t('Searching…')), results = [];
      show(progress, done);
      let total, trouble;
      try {
        const ticked = Object.fromEntries(Object.keys(values).map(name => [name, true]));
        for await (const step of lines(apiAddress(action.route), { ...request, ...ticked }, signal)) {
          if (step.result) results.push(step.result);
          total ??= step.total;
          Object.assign(progress, { max: Math.max(total, 1), value: results.length });
          done.textContent = t('{0} of {1} done', results.length, total);
        }
      } catch (error) {
        if (total === undefined) throw error;
        trouble = notice('bad', error.message);
      }
      return { content: [progress, done, trouble, report(results, action)] };
    },
  });
}

/**
 * Returns a table's column of boxes to tick, and buttons that act on the ticked messages or, while
 * there are none, on all that the search matches. Where one page has them all, that means those that
 * are shown, and not what has arrived since.
 * @param {{items: Json[], next?: string}} page @param {string | undefined} cursor @param {Json} search @param {Action[]} actions
 */
export function selection({ items, next }, cursor, search, actions) {
  const chosen = () => items.filter(m => boxes.get(m).checked), whole = !next && !cursor;
  const buttons = actions.map(action => button('', () => {
    const terms = (chosen().length || !whole ? chosen() : items).map(m => m.offsetId);
    if (terms.length) run(action, { terms, topic: search.topic, outcome: search.outcome }, t('Messages: {0}.', terms.length));
    else run(action, { ...search, all: true }, t('All messages that this search matches now, on every page, up to {0}.', maxBulk));
  }, action.danger ? '' : 'primary'));
  function update() {
    const n = chosen().length;
    buttons.forEach((b, i) => { b.textContent = n ? t('{0}: {1} selected', actions[i].title, n) : t('{0}: all', actions[i].title); });
    Object.assign(all, { checked: n === items.length, indeterminate: n > 0 && n < items.length });
  }
  const boxes = new Map(items.map(m => [m, h('input', { type: 'checkbox', 'aria-label': t('Select {0}', m.keys[0] ?? m.offsetId), onchange: update })]));
  const all = h('input', { type: 'checkbox', 'aria-label': t('Select this page'), onchange() {
    boxes.forEach(box => { box.checked = all.checked; });
    update();
  } });
  update();
  return { column: [all, (/** @type {Json} */ m) => boxes.get(m), 'tight'], buttons };
}

/** @param {string} route @param {Json} search @param {string} name of the file */
export const exportLink = (route, search, name) => h('a.button', { href: apiAddress(`${route}/export`, search), download: `${name}.jsonl` }, t('Export'));
