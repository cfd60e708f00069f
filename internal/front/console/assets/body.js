// A message's body, as JSON, text or hex.
import { fill, h } from './dom.js';
import { bytes } from './format.js';
import { t } from './i18n.js';
import { button, card, muted, notice, save } from './ui.js';

/** @typedef {import('./dom.js').Json} Json */

// More than this would stall the page; the download has all.
const shownText = 256 << 10, shownBytes = 32 << 10, deepest = 40;

/** Indents JSON token by token, since parsing would round a long order number. @param {string} text */
function indented(text) {
  const pre = h('pre');
  let depth = 0;
  const newLine = () => `\n${'  '.repeat(Math.min(depth, deepest))}`;
  for (const [token, colon] of text.matchAll(/"(?:[^"\\]|\\.)*"(\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],]+/g)) {
    if (token === '{' || token === '[') pre.append(token + (depth++, newLine()));
    else if (token === '}' || token === ']') pre.append((depth--, newLine()) + token);
    else if (token === ',') pre.append(`,${newLine()}`);
    else if (colon) pre.append(h('span.key', token.slice(0, -colon.length)), ': ');
    else pre.append(h(token[0] === '"' ? 'span.string' : 'span.literal', token));
  }
  return pre;
}

/** @param {Uint8Array} raw */
function hex(raw) {
  const rows = [];
  for (let at = 0; at < raw.length; at += 16) {
    const part = [...raw.subarray(at, at + 16)];
    const digits = part.map(b => b.toString(16).padStart(2, '0')).join(' ');
    rows.push(`${at.toString(16).padStart(4, '0')}  ${digits.padEnd(48)} ${part.map(b => (b >= 32 && b < 127 ? String.fromCharCode(b) : '.')).join('')}`);
  }
  return h('pre.hex', rows.join('\n'));
}

/** @param {string | undefined} text */
function isJSON(text) {
  try {
    return text.length <= shownText && typeof JSON.parse(text) === 'object';
  } catch {
    return false;
  }
}

/** The beginning of a body, for a list. @param {Json} m */
export const excerpt = m => (m.body === undefined ? muted(t('Binary')) : h('code.excerpt', m.body.slice(0, 200)));

/** @param {Json} m @param {string | undefined} chosen the form in the page's address */
export function bodyCard(m, chosen) {
  const raw = m.body === undefined ? Uint8Array.from(atob(m.bodyBase64), c => c.charCodeAt(0)) : new TextEncoder().encode(m.body);
  const cut = (/** @type {number} */ limit) => raw.length > limit && notice('plain', t('Only the first {0} are shown.', bytes(limit)));
  const forms = [
    isJSON(m.body) && { name: 'json', title: 'JSON', draw: () => indented(m.body) },
    { name: 'text', title: t('Text'), draw: () => [h('pre', new TextDecoder().decode(raw.subarray(0, shownText))), cut(shownText)] },
    { name: 'hex', title: t('Hex'), draw: () => [hex(raw.subarray(0, shownBytes)), cut(shownBytes)] },
  ].filter(Boolean);
  const content = h('div.body', { tabindex: 0 });
  const switches = forms.map(form => button(form.title, () => {
    const url = new URL(location);
    url.searchParams.set('body', form.name);
    history.replaceState(null, '', url);
    choose(form);
  }, 'small'));
  function choose(/** @type {Json} */ form) {
    switches.forEach((s, i) => s.setAttribute('aria-pressed', forms[i] === form));
    fill(content, form.draw());
  }
  choose(forms.find(f => f.name === chosen) ?? (m.body === undefined ? forms.at(-1) : forms[0]));
  return card([t('Body'), ' ', muted(bytes(raw.length))], [h('span.switch', switches), button(t('Download'), () => save(`${m.offsetId}.bin`, [raw]), 'small')],
    m.bodyError && notice('warn', m.bodyError), content);
}
