import { translator } from './phrases.js';
import chinese from './zh-CN.js';
import chinesePhrases from './zh-CN.phrases.js';

/** Keeps a choice for later visits, where the browser allows that. @param {string} name @param {string} value */
export function remember(name, value) {
  try {
    localStorage.setItem(name, value);
  } catch {
    // The choice lasts for this page.
  }
}

function chosen() {
  try {
    return localStorage.getItem('language');
  } catch {
    return null;
  }
}

export const language = /^zh/i.test(chosen() ?? navigator.language) ? 'zh-CN' : 'en';

/**
 * Translates a text, and puts values in place of its {0}, {1} and so on. The text must be a literal in
 * single quotes, by which a test finds it.
 * @param {string} text @param {...(string | number)} values
 */
export function t(text, ...values) {
  const pattern = (language === 'zh-CN' && chinese[text]) || text;
  return pattern.replace(/\{(\d)\}/g, (_, i) => values[i].toLocaleString(language));
}

/** Translates a sentence of a trail or a finding, as far as its phrases are known. @type {(sentence: string) => string} */
export const retell = language === 'zh-CN' ? translator(chinesePhrases) : String;
