// The frame around every page, and the choice of page.
import { get, post } from './api.js';
import { fill, h, icon } from './dom.js';
import { language, remember, t } from './i18n.js';
import { accountsPage } from './pages/accounts.js';
import { deadLettersPage } from './pages/deadletters.js';
import { groupPage } from './pages/group.js';
import { groupsPage } from './pages/groups.js';
import { loginPage } from './pages/login.js';
import { messagePage } from './pages/message.js';
import { overviewPage } from './pages/overview.js';
import { timersPage, transactionsPage } from './pages/pending.js';
import { searchPage } from './pages/search.js';
import { topicPage } from './pages/topic.js';
import { topicsPage } from './pages/topics.js';
import { button, notice } from './ui.js';
import { View, catchNavigation } from './view.js';

/** @typedef {(view: View, name: string, tab: string) => import('./dom.js').Child} Page */

/** @type {{name: string, href: string, title: string, list: Page, one?: Page}[]} */
const sections = [
  { name: 'overview', href: '/', title: t('Overview'), list: overviewPage },
  { name: 'search', href: '/search', title: t('Messages'), list: searchPage, one: messagePage },
  { name: 'topics', href: '/topics', title: t('Topics'), list: topicsPage, one: topicPage },
  { name: 'groups', href: '/groups', title: t('Groups'), list: groupsPage, one: groupPage },
  { name: 'dead-letters', href: '/dead-letters', title: t('Dead letters'), list: deadLettersPage },
  { name: 'timers', href: '/timers', title: t('Timers'), list: timersPage },
  { name: 'transactions', href: '/transactions', title: t('Transactions'), list: transactionsPage },
  { name: 'accounts', href: '/accounts', title: t('Accounts'), list: accountsPage },
];

const main = h('main.stack', { id: 'main', tabindex: -1 });
const menu = h('nav.menu');
const term = h('input', {
  id: 'term', name: 'term', type: 'search', autocomplete: 'off', spellcheck: 'false', 'aria-keyshortcuts': '/',
  placeholder: t('Paste an order number, a key or a message id'), 'aria-label': t('Search'),
});

/** @type {View | undefined} */
let view;

/** @param {string} segment of a path. One that was typed with a bare %, as in %DLQ%g, stands for itself. */
function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function show() {
  if (!view) return;
  view.end();
  view = new View(view.session);
  const [first, name, tab] = location.pathname.split('/').slice(1).map(decode);
  const section = sections.find(s => s.href === (first === 'messages' ? '/search' : `/${first}`));
  fill(menu, sections.map(s => h('a', { href: s.href, 'aria-current': s === section && 'page' }, icon(s.name), s.title)));
  fill(main, ((name && section.one) || section.list)(view, name, tab));
}

function preferences() {
  const other = language === 'en' ? { code: 'zh-CN', name: '中文' } : { code: 'en', name: 'English' };
  return [
    h('button.button', { id: 'language', lang: other.code, onclick() {
      remember('language', other.code);
      location.reload();
    } }, other.name),
    h('button.button', { id: 'theme', title: t('Light or dark'), 'aria-label': t('Light or dark'), onclick() {
      const root = document.documentElement.dataset;
      remember('theme', root.theme = root.theme === 'dark' ? 'light' : 'dark');
    } }, icon('theme')),
  ];
}

async function start() {
  view?.end();
  view = undefined;
  const { data: session } = await get('/session');
  const brand = h('a.brand', { href: '/' }, h('img', { src: '/assets/logo.svg', alt: '' }), 'Contrail');
  if (session.accounts && !session.user) {
    fill(document.body, loginPage(brand, preferences(), start));
    document.querySelector('input').focus();
    return;
  }
  fill(document.body, h('div.frame',
    h('button.button.skip', { onclick: () => main.focus() }, t('Skip to the content')),
    h('aside', brand, menu, h('footer', h('a', { href: '/api/v1/openapi.json' }, 'JSON API'), h('div', session.broker), h('div', session.version))),
    h('div.content',
      h('header.top',
        h('form.finder', { action: '/search', role: 'search' }, icon('search'), term, h('kbd', '/')),
        h('div.row', preferences(), session.user && button(t('Log out {0}', session.user), () => post('/session/end').then(start)))),
      main),
    h('div', { id: 'toasts', 'aria-live': 'polite' })));
  view = new View(session);
  show();
}

document.documentElement.lang = language;
catchNavigation();
addEventListener('changed', () => {
  show();
  main.focus({ preventScroll: true });
});
addEventListener('loggedout', () => view && start());
addEventListener('popstate', () => {
  document.querySelector('dialog')?.close();
  show();
  term.value = '';
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener('keydown', event => {
  if (event.key === '/' && !event.target.closest('input, textarea, select, dialog')) {
    event.preventDefault();
    term.focus();
  }
});
start().catch(error => fill(document.body, notice('bad', error.message)));
