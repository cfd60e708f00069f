import { language, t } from './i18n.js';

/** @param {number} n @param {number} [width] */
const pad = (n, width = 2) => String(n).padStart(width, '0');

/** @param {number} n */
export const number = n => n.toLocaleString(language);

/** @param {number} n */
export const decimal = n => n.toLocaleString(language, { maximumFractionDigits: n < 1 ? 2 : n < 100 ? 1 : 0 });

/** @param {number} n */
export const compact = n => (n < 10000 ? decimal(n) : n.toLocaleString(language, { notation: 'compact' }));

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${decimal(n / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {number} millis */
export function span(millis) {
  if (millis < 1000) return t('{0} ms', decimal(millis));
  if (millis < 10e3) return t('{0} s', decimal(millis / 1000));
  if (millis < 120e3) return t('{0} s', Math.round(millis / 1000));
  if (millis < 7200e3) return t('{0} min', Math.round(millis / 60e3));
  return millis < 172800e3 ? t('{0} h', Math.round(millis / 3600e3)) : t('{0} d', Math.round(millis / 86400e3));
}

/** @param {string | number} time */
export function clock(time) {
  const d = new Date(time);
  return `${pad(d.getHours())}:${pad(d.getMinutes())}:${pad(d.getSeconds())}`;
}

/** @param {string} time @param {boolean} [exact] adds the milliseconds */
export function moment(time, exact) {
  const d = new Date(time);
  return `${d.getFullYear()}-${pad(d.getMonth() + 1)}-${pad(d.getDate())} ${clock(time)}${exact ? `.${pad(d.getMilliseconds(), 3)}` : ''}`;
}

/** @param {string} time */
export function relative(time) {
  const age = Date.now() - Date.parse(time);
  return age < 0 ? t('in {0}', span(-age)) : t('{0} ago', span(age));
}

const east = -new Date().getTimezoneOffset();

/** The browser's zone, as the API takes it. */
export const zone = `${east < 0 ? '-' : '+'}${pad(Math.floor(Math.abs(east) / 60))}:${pad(Math.abs(east) % 60)}`;

/** @template T @param {T[]} items @param {(item: T) => number} value */
export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
