// A sentence that a broker wrote, in the reader's language.
import { path } from './api.js';
import { h } from './dom.js';
import { retell } from './i18n.js';
import { copyable, link } from './ui.js';

// A sentence may end in a client's name, which anybody can choose. So a command has only words that
// mean nothing to a shell, and one of the verbs that a broker advises.
const commandAtEnd = /(?:^|(?<=: |：))(contrail (?:why|redeliver|(?:group|topic|cluster|dlq) [a-z]+)(?: (?:[\w%=.-]|\\\|)+)+)(?: +# (.*))?$/;

/** Links the ids in it, and sets the command at its end apart. @param {string} english */
export function sentence(english) {
  const text = retell(english), found = commandAtEnd.exec(text);
  const words = text.slice(0, found?.index).split(/\b([0-9A-F]{32}|[0-9A-F]{56})\b/)
    .map((part, i) => (i % 2 ? link(path`/messages/${part}`, h('code', part)) : part));
  return h('span.sentence', { lang: text === english && 'en' }, words, found && [copyable(found[1]), found[2] && h('strong', ' ', found[2])]);
}
