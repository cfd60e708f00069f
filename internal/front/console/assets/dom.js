// Every element is made here, and a string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */
/** @typedef {Record<string, any>} Json an object of the API; openapi.json has its fields */

/** Replaces an element's children. @template {Element} E @param {E} element @param {...Child} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(child => child || child === 0));
  return element;
}

/** @template {Element} E @param {E} element @param {string[]} classes @param {(Json | Child)[]} rest */
function dress(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else if (name === 'style') Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? '' : value);
  }
  return fill(element, rest);
}

/**
 * Makes an element, as in h('a.button', {href}, 'text').
 * @param {string} selector @param {...(Json | Child)} rest @returns {HTMLElement & Json}
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  return dress(document.createElement(tag), classes, rest);
}

/** @param {string} selector @param {...(Json | Child)} rest @returns {SVGElement} */
export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  return dress(document.createElementNS('http://www.w3.org/2000/svg', tag), classes, rest);
}

const outlines = {
  overview: 'M3 12h4l3-8 4 16 3-8h4',
  search: 'M10.5 17a6.5 6.5 0 1 1 0-13 6.5 6.5 0 0 1 0 13zM15.5 15.500L20 20',
  topics: 'M12 4l9 4.5-9 4.5-9-4.500zM3 12.500l9 4.5 9-4.500M3 16.500l9 4.5 9-4.5',
  groups: 'M9 11a3.5 3.5 0 1 1 0-7 3.5 3.5 0 0 1 0 7zM2.5 20a6.5 6.5 0 0 1 13 0M16 4.500a3.5 3.5 0 0 1 0 6M18.5 15a6.5 6.5 0 0 1 3 5',
  'dead-letters': 'M21 11V5H3v14h9M3 6l9 7 9-7M16 15l5 5M21 15l-5 5',
  timers: 'M12 21a9 9 0 1 1 0-18 9 9 0 0 1 0 18zM12 7v5l3 2',
  transactions: 'M4 8h15l-4-4M20 16H5l4 4',
  accounts: 'M8 20a4.5 4.5 0 1 1 0-9 4.5 4.5 0 0 1 0 9zM11.5 12.500L20 4M16.5 7.500l3 3',
  theme: 'M20 14.500A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.500z',
  copy: 'M9 9h11v11H9zM5 15H4V4h11v1',
  check: 'M5 12.500l4.5 4.500L19 7.5',
  cross: 'M6.5 6.500l11 11M17.5 6.500l-11 11',
  arrow: 'M5 12h14M13 6l6 6-6 6',
  past: 'M5 6l6 6-6 6M13 6l6 6-6 6',
  again: 'M4 5v5h5M4.5 10A8 8 0 1 1 5 16',
  filter: 'M4 5h16l-6 8v6l-4-2v-4z',
  stored: 'M12 4v10M7.5 10l4.5 4.5 4.5-4.500M5 19.500h14',
  alert: 'M12 5v9M12 19v.01',
};

/** @param {keyof outlines} name */
export const icon = name => svg('svg.icon', { viewBox: '0 0 24 24', 'aria-hidden': 'true' }, svg('path', { d: outlines[name] }));
