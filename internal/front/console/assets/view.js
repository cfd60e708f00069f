import { address, get } from './api.js';
import { fill, h } from './dom.js';
import { incomplete, notice } from './ui.js';

/** @typedef {import('./dom.js').Child} Child */
/** @typedef {import('./dom.js').Json} Json */
/** @typedef {(route: string, query?: Json) => Promise<any>} Read gives an answer's data */

/** Goes to another page. @param {string} href @param {boolean} [replace] leaves this one out of the history */
export function navigate(href, replace) {
  history[replace || href === location.pathname + location.search ? 'replaceState' : 'pushState'](null, '', href);
  dispatchEvent(new Event('popstate'));
}

/** Links and search forms change the page without loading it anew. */
export function catchNavigation() {
  addEventListener('click', event => {
    const a = event.target.closest('a[href^="/"]:not([href^="/api/"])');
    if (a && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
      event.preventDefault();
      navigate(a.getAttribute('href'));
    }
  });
  addEventListener('submit', event => {
    if (!event.defaultPrevented) {
      event.preventDefault();
      // What is pasted brings spaces along, which only a search in bodies can mean.
      const fields = [...new FormData(event.target)].map(([name, value]) => [name, name === 'grep' ? value : value.trim()]);
      navigate(address(event.target.getAttribute('action'), Object.fromEntries(fields)));
    }
  });
}

/** Replaces what a box shows, and keeps what the user has opened, scrolled and focused. @param {HTMLElement} box @param {Child} content */
function redraw(box, content) {
  const all = (/** @type {string} */ selector) => [...box.querySelectorAll(selector)];
  const focusable = 'a, button, summary, input, [tabindex]';
  const open = all('details').map(d => d.open), scrolled = all('.scroll').map(s => s.scrollLeft);
  const focused = all(focusable).indexOf(document.activeElement), name = document.activeElement?.textContent;
  fill(box, content);
  all('details').forEach((d, i) => { d.open = open[i] ?? d.open; });
  all('.scroll').forEach((s, i) => { s.scrollLeft = scrolled[i] ?? 0; });
  // A key must not land on another button that has moved into the place.
  if (focused >= 0) [all(focusable)[focused], ...all(focusable)].find(e => e?.textContent === name)?.focus({ preventScroll: true });
}

/** @param {HTMLElement} box */
const inUse = box => document.hidden || document.querySelector('dialog') || box.matches(':active') || !getSelection().isCollapsed;

/** One visit to one page. Its requests and timers end with it. */
export class View {
  #ending = new AbortController();
  signal = this.#ending.signal;
  /** @type {Record<string, string>} */
  query = Object.fromEntries(new URLSearchParams(location.search));

  /** @param {Json} session */
  constructor(session) {
    this.session = session;
  }

  end() {
    this.#ending.abort();
  }

  /** The parameters of the page's address that have these names. @param {...string} names @returns {Json} */
  pick(...names) {
    return Object.fromEntries(names.filter(name => this.query[name]).map(name => [name, this.query[name]]));
  }

  /**
   * Returns a box for what draw makes, under a notice of the brokers that failed it. With a period it
   * is drawn again and again, and after an error keeps what it last showed.
   * @param {(read: Read) => Promise<Child>} draw @param {number} [period] in milliseconds
   */
  part(draw, period) {
    const box = h('div.stack', { 'aria-busy': 'true' });
    let shown;
    const refresh = async () => {
      if (this.signal.aborted) return;
      const began = performance.now();
      if (!shown || !inUse(box)) {
        const failures = [];
        let trouble;
        try {
          shown = await draw(async (route, query) => {
            const answer = await get(route, query, this.signal);
            failures.push(...(answer.failures ?? []));
            return answer.data;
          });
          trouble = incomplete(failures);
        } catch (error) {
          trouble = notice('bad', error.message);
        }
        // A click or a selection may have begun while the answer was on its way.
        if (box.hasAttribute('aria-busy') || !inUse(box)) redraw(box, [trouble, shown]);
        box.removeAttribute('aria-busy');
      }
      // What is slow to answer is asked for less often.
      if (period) setTimeout(refresh, Math.max(period, Math.min(5 * (performance.now() - began), 60e3)));
    };
    refresh();
    return box;
  }
}
