import { post } from '../api.js';
import { fill, h } from '../dom.js';
import { t } from '../i18n.js';
import { field, notice, row } from '../ui.js';

/** @param {Node} brand @param {Node[]} preferences @param {() => void} enter */
export function loginPage(brand, preferences, enter) {
  const trouble = h('div');
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    post('/session', Object.fromEntries(new FormData(event.target))).then(enter, error => fill(trouble, notice('bad', error.message)));
  }
  document.title = `${t('Log in')} · Contrail`;
  return h('main.login', brand,
    h('form.card.stack', { onsubmit }, h('h1', t('Log in')),
      h('p.muted', t('Use an account of this broker. It may do here what it may do as a client.')),
      field(t('Access key'), 'accessKey', { required: true, autocomplete: 'username', autocapitalize: 'off' }),
      field(t('Secret key'), 'secretKey', { required: true, type: 'password', autocomplete: 'current-password' }),
      !isSecureContext && notice('warn', t('This connection is not encrypted. Open the console with https to protect your secret key.')),
      trouble, h('button.button.primary', t('Log in'))),
    row(preferences));
}
