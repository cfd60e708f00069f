import { t } from './i18n.js';

/** @typedef {import('./dom.js').Json} Json */

/** A tag for paths, which escapes what is put into them. @param {TemplateStringsArray} parts @param {...string} names */
export const path = (parts, ...names) => String.raw(parts, ...names.map(encodeURIComponent));

/** Adds the parameters that are set. @param {string} base @param {Json} query */
export function address(base, query = {}) {
  const set = Object.entries(query).filter(([, value]) => value || value === 0);
  return set.length ? `${base}?${new URLSearchParams(set)}` : base;
}

/** @param {string} route @param {Json} [query] */
export const apiAddress = (route, query) => address(`/api/v1${route}`, query);

/** @param {string} url @param {Json | undefined} body @param {AbortSignal} [signal] */
async function request(url, body, signal) {
  let response;
  try {
    response = await fetch(url, {
      signal, method: body ? 'POST' : 'GET', body: JSON.stringify(body), headers: { 'Content-Type': 'application/json', 'X-Requested-With': 'console' },
    });
  } catch (error) {
    if (signal?.aborted) throw error;
    throw new Error(body ? t('The broker did not answer, so this may or may not have been done.') : t('The broker does not answer. Is it still running?'));
  }
  if (response.ok) return response;
  if (response.status === 401 && !url.endsWith('/v1/session')) dispatchEvent(new Event('loggedout'));
  const problem = await response.json().catch(() => ({ error: `HTTP ${response.status}` }));
  throw Object.assign(new Error(problem.error), { status: response.status });
}

/** @param {string} route @param {Json} [query] @param {AbortSignal} [signal] @returns {Promise<{data: any, failures?: Json[]}>} */
export const get = async (route, query, signal) => (await request(apiAddress(route, query), undefined, signal)).json();

/** @param {string} route @param {Json} [body] @returns {Promise<{data: any, failures?: Json[]}>} */
export const post = async (route, body = {}) => (await request(apiAddress(route), body)).json();

/**
 * Yields a stream's lines as they arrive, and throws the problem that it may end with.
 * @param {string} url @param {Json | undefined} body @param {AbortSignal} [signal] @returns {AsyncGenerator<Json>}
 */
export async function* lines(url, body, signal) {
  const reader = (await request(url, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let begun = '';
  for (let part; !(part = await reader.read()).done;) {
    const texts = part.value.split('\n');
    texts[0] = begun + texts[0];
    begun = texts.pop();
    for (const text of texts) {
      const line = JSON.parse(text);
      if (line.error) throw new Error(line.error);
      yield line;
    }
  }
}
