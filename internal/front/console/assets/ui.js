// The parts that pages are made of.
import { address, path } from './api.js';
import { h, icon } from './dom.js';
import { moment, number, relative } from './format.js';
import { t } from './i18n.js';

/** @typedef {import('./dom.js').Child} Child */
/** @typedef {import('./dom.js').Json} Json */

/** @param {string} href @param {...Child} text */
export const link = (href, ...text) => h('a', { href }, text);

/** @param {string} name */
export const topicLink = name => link(path`/topics/${name}`, name);

/** @param {string} name */
export const groupLink = name => link(path`/groups/${name}`, name);

/** Names a message by its keys, which people know, and else by its id. @param {Json} m */
export const messageName = m => m.keys.join(' ') || m.uniqueKey || m.offsetId;

/** @param {Json} m */
export const messageLink = m => (m.offsetId ? h('a.name', { href: path`/messages/${m.offsetId}` }, messageName(m)) : messageName(m));

/** @param {string | undefined} at @param {boolean} [exact] */
export const time = (at, exact) => (at ? h('time', { datetime: at, title: relative(at) }, moment(at, exact)) : '–');

/** @param {string} text @param {() => void} onclick @param {'' | 'primary' | 'danger' | 'small'} [look] */
export const button = (text, onclick, look = '') => h(`button.button.${look}`, { type: 'button', onclick }, text);

/** @param {...Child} children */
export const muted = (...children) => h('span.muted', children);

/** @param {...Child} children */
export const row = (...children) => h('div.row', children);

/** Text with a button that copies it, where the browser allows that. @param {string} text */
export function copyable(text) {
  /** @param {Event} event */
  async function onclick({ currentTarget }) {
    await navigator.clipboard.writeText(text);
    currentTarget.replaceChildren(icon('check'));
  }
  return h('span.copyable', h('code', text), navigator.clipboard && h('button.bare', { type: 'button', onclick, 'aria-label': t('Copy'), title: t('Copy') }, icon('copy')));
}

/** @param {string} title @param {{above?: Child, below?: Child, beside?: Child, actions?: Child}} [parts] */
export function heading(title, { above, below, beside, actions } = {}) {
  document.title = `${title} · Contrail`;
  return h('header.heading', h('div', above && h('div.above', above), row(h('h1', title), beside), below && h('div.row.muted', below)), row(actions));
}

/** @param {Child} title @param {Child} tools @param {...Child} content */
export const card = (title, tools, ...content) => h('section.card', title && h('header', h('h2', title), row(tools)), content);

/** @param {import('./labels.js').Tone} tone @param {...Child} content */
export const notice = (tone, ...content) => h(`div.notice.${tone}`, { role: tone === 'bad' ? 'alert' : 'status' }, content);

/** Says which brokers have no part in what is shown. @param {Json[] | undefined} failures */
export function incomplete(failures) {
  const byBroker = new Map(failures?.map(f => [f.broker, f.error]));
  return byBroker.size > 0 && notice('warn', h('strong', t('Some brokers failed, so this is incomplete.')), [...byBroker].map(([name, why]) => h('div', `${name}: ${why}`)));
}

/** @param {string} title @param {...Child} advice the first step */
export const empty = (title, ...advice) => h('div.empty', h('h3', title), advice.map(part => (typeof part === 'string' ? h('p', part) : part)));

/**
 * @template T @param {T[]} items
 * @param {...([title: Child, cell: (item: T) => Child, look?: 'number' | 'wide' | 'tight'] | false)} columns
 */
export function table(items, ...columns) {
  const shown = columns.filter(Boolean);
  return h('div.scroll', h('table',
    h('thead', h('tr', shown.map(([title, , look = '']) => h(`th.${look}`, { scope: 'col' }, title)))),
    h('tbody', items.map(item => h('tr', shown.map(([, cell, look = '']) => h(`td.${look}`, cell(item))))))));
}

/** @param {...([name: string, value: Child] | false)} pairs those without a value are left out */
export const facts = (...pairs) => h('dl.facts', pairs.filter(pair => pair && (pair[1] || pair[1] === 0)).map(([name, value]) => [h('dt', name), h('dd', value)]));

/** @param {...[name: string, value: Child, note?: Child]} figures */
export const tiles = (...figures) => h('div.tiles', figures.map(([name, value, note]) => h('div.tile', muted(name), h('strong', value), note && h('small.muted', note))));

/** @param {number} value @param {number} most */
export const bar = (value, most) => h('span.bar', { 'aria-hidden': 'true' }, h('span', { style: { width: `${(100 * value) / Math.max(most, 1)}%` } }));

/** @param {string} label @param {string} name @param {Json} [attributes] @param {string} [hint] */
export const field = (label, name, attributes = {}, hint = '') =>
  h('label.field', h('span', label), h('input', { name, autocomplete: 'off', spellcheck: 'false', ...attributes }), hint && h('small.muted', hint));

/** @param {string} label @param {string} name @param {Json} [attributes] */
export const textArea = (label, name, attributes = {}) => h('label.field', h('span', label), h('textarea', { name, spellcheck: 'false', ...attributes }));

/** @param {string} label @param {string} name @param {[value: string, text: string][]} options @param {string} [chosen] */
export const choice = (label, name, options, chosen) =>
  h('label.field', h('span', label), h('select', { name }, options.map(([value, text]) => h('option', { value, selected: value === chosen }, text))));

/** @param {string} label @param {string} name @param {unknown} [checked] */
export const tick = (label, name, checked) => h('label.tick', h('input', { type: 'checkbox', name, value: 'true', checked: Boolean(checked) }), label);

/** A form whose fields become this page's query. @param {...Child} fields */
export const filters = (...fields) => h('form.filters', { action: location.pathname }, fields, h('button.button', t('Search')));

/** @param {...[text: string, href: string, current: boolean]} all */
export const tabs = (...all) => h('nav.tabs', all.map(([text, href, current]) => h('a', { href, 'aria-current': current && 'page' }, text)));

/** This page's address, with some parameters changed. @param {Json} changes */
const here = changes => address(location.pathname, { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });

/** @param {string} text @param {Json} changes */
const pageLink = (text, changes) => h('a.button.small', { href: here(changes) }, text);

/** @param {Json} page with items and next @param {string | undefined} cursor the one that led to it */
export const cursorPager = (page, cursor) => (page.next || cursor) && h('footer.pager', muted(t('{0} on this page', page.items.length)),
  row(cursor && pageLink(t('First page'), { cursor: '' }), page.next && pageLink(t('Next page'), { cursor: page.next })));

export const pageSize = 50;

/** @param {Json} page with items and total @param {string | undefined} offset */
export function offsetPager(page, offset) {
  const from = Number(offset ?? 0), to = from + page.items.length;
  return (from > 0 || to < page.total) && h('footer.pager', muted(t('{0} to {1} of {2}', Math.min(from + 1, to), to, page.total)),
    row(from > 0 && pageLink(t('Previous page'), { offset: Math.max(0, from - pageSize) || '' }), to < page.total && pageLink(t('Next page'), { offset: to })));
}

/** A count that is faint when it is zero. @param {number} n */
export const count = n => (n ? number(n) : muted('0'));

/** Hands a file to the browser. @param {string} name @param {BlobPart[]} parts */
export function save(name, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type: 'application/octet-stream' }));
  h('a', { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60e3);
}
