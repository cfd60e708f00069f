// Translates the sentences that a broker writes. They are put together from phrases, so they are taken
// apart into those again. A clause that no phrase covers, such as a newer broker's, stays as it is.

/** @typedef {{text: string, cost: number}} Reading its cost is how much was left untranslated */
/** @typedef {{words: string[], holes: string[], translation: string}} Phrase words surround the holes */

/** Keeps a phrase of punctuation alone from cutting up a sentence of which nothing is known. */
const phraseCost = 3;

/** These bound the work on one sentence, in which others' text may imitate phrases. */
const maxSteps = 20_000, maxLength = 2000;

/** @type {Record<string, string>} */
const units = { h: '小时', m: '分钟', s: '秒', ms: '毫秒' };

/** @param {string} text such as 1h0m5s */
const span = text => [...text.matchAll(/([\d.]+)(\D+)/g)].filter(([, n], i) => n !== '0' || i === 0).map(([, n, unit]) => `${n} ${units[unit]}`).join(' ');

/** The holes that hold no phrase, each with its form and how it is written. @type {Record<string, [RegExp, (text: string) => string]>} */
const forms = {
  c: [/^contrail [^;]+$/, String],
  d: [/^-?\d+$/, String],
  l: [/^\S+(?:(?:,| and| or) \S+)*$/, text => text.replace(/(?:,| and) /g, '、').replaceAll(' or ', ' 或 ')],
  n: [/^\S+$/, String],
  q: [/^"(?:[^"\\]|\\.)*"$/, String],
  r: [/^/, String],
  t: [/^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$/, String],
  v: [/^(?:[\d.]+(?:h|ms?|s))+$/, span],
};

/**
 * The holes that hold a phrase, each with the phrase's form and what it may hold instead. The narrow
 * forms keep the rest of a sentence out of a hole, which a translation may move.
 * @type {Record<string, [RegExp, string?]>}
 */
const nested = { s: [/^/, 'c'], x: [/^/, 'r'], o: [/^a client$/, 'n'], k: [/^(?:at least )?\d+(?: [a-z]+){1,2}$/], w: [/^[\d :-]+ \([^()]+\)$/] };

/** Chinese has a space beside a Latin word or a number, and none elsewhere. @param {string} left @param {string} right */
const join = (left, right) => left + (/\p{sc=Han}[!-~]|[!-~]\p{sc=Han}/u.test(left.slice(-1) + right.slice(0, 1)) ? ' ' : '') + right;

/** @param {Phrase} phrase @param {Reading[]} values */
const write = (phrase, values) => phrase.translation.split(/\{(\d)\}/).map((part, i) => (i % 2 ? values[Number(part)].text : part)).reduce(join);

/** @param {string} sentence @param {Phrase[]} all */
function translate(sentence, all) {
  const phrases = all.filter(phrase => phrase.words.every(word => sentence.includes(word)));
  /** @type {Map<string, Reading | undefined>} */
  const known = new Map();
  let steps = 0;

  /** @param {string} kind @param {string} text @returns {Reading | undefined} */
  function readHole(kind, text) {
    if (kind in nested) {
      const [form, otherwise] = nested[kind];
      return (form.test(text) && read(text)) || (otherwise && readHole(otherwise, text));
    }
    return forms[kind][0].test(text) ? { text: forms[kind][1](text), cost: text.length } : undefined;
  }

  /** Yields each way to fill a phrase's remaining holes. @param {Phrase} phrase @param {string} rest @param {Reading[]} filled @returns {Generator<Reading[]>} */
  function* fillings(phrase, rest, filled) {
    const i = filled.length, word = phrase.words[i + 1];
    if (i === phrase.holes.length) {
      if (!rest) yield filled;
      return;
    }
    for (let end = word ? rest.indexOf(word, 1) : rest.length; end > 0 && steps++ < maxSteps; end = word ? rest.indexOf(word, end + 1) : 0) {
      const value = readHole(phrase.holes[i], rest.slice(0, end));
      if (value) yield* fillings(phrase, rest.slice(end + word.length), [...filled, value]);
    }
  }

  /** @param {string} text @returns {Reading | undefined} the cheapest */
  function read(text) {
    if (known.has(text)) return known.get(text);
    let best;
    for (const phrase of phrases.filter(({ words }) => text.startsWith(words[0]) && text.endsWith(words.at(-1)))) {
      for (const values of fillings(phrase, text.slice(phrase.words[0].length), [])) {
        const cost = values.reduce((total, value) => total + value.cost, phraseCost);
        if (cost < (best?.cost ?? text.length)) best = { text: write(phrase, values), cost };
      }
    }
    known.set(text, best);
    return best;
  }

  const reading = read(sentence);
  return reading && steps < maxSteps ? reading.text : sentence;
}

/** @param {Record<string, string>} catalog as in zh-CN.phrases.js @returns {(sentence: string) => string} */
export function translator(catalog) {
  const phrases = Object.entries(catalog).map(([pattern, translation]) => {
    const parts = pattern.split(/%([a-z])/);
    return { words: parts.filter((_, i) => i % 2 === 0), holes: parts.filter((_, i) => i % 2), translation };
  });
  return sentence => (sentence.length > maxLength ? sentence : translate(sentence, phrases));
}
