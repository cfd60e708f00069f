import { path, post } from '../api.js';
import { ask, change } from '../dialog.js';
import { h } from '../dom.js';
import { t } from '../i18n.js';
import { badge } from '../labels.js';
import { button, card, copyable, empty, facts, field, filters, heading, incomplete, muted, notice, offsetPager, row, table, tick } from '../ui.js';

/** @typedef {import('../dom.js').Json} Json */
/** @typedef {import('../view.js').View} View */

const actionNames = ['Pub', 'Sub', 'Get', 'List', 'Create', 'Update', 'Delete'];

/** Makes a change that may generate a secret key. @param {string} route @param {string} name @param {Json} body */
async function revealing(route, name, body) {
  const { data, failures } = await post(route, body);
  return (data.secret || failures) && { content: [
    incomplete(failures),
    data.secret && [notice('warn', t('The secret key is shown only now.')), facts([t('Access key'), copyable(name)], [t('Secret key'), copyable(data.secret)])],
  ] };
}

const create = () => ask(t('Create an account'), {
  action: t('Create'), content: [field(t('Access key'), 'name', { required: true }), tick(t('Administrator: may do everything'), 'admin')],
  run: ({ name, admin }) => revealing('/users', name.trim(), { name: name.trim(), admin: Boolean(admin) }),
});

/** @param {Json} u */
const edit = u => ask(t('Change {0}', u.name), {
  action: t('Save'),
  content: [tick(t('Administrator: may do everything'), 'admin', u.admin), tick(t('Disabled'), 'disabled', u.disabled), tick(t('Replace its secret key, which shuts its clients out'), 'newSecret')],
  run: ({ admin, disabled, newSecret }) => revealing(path`/users/${u.name}/update`, u.name, { admin: Boolean(admin), disabled: Boolean(disabled), newSecret: Boolean(newSecret) }),
});

/** @param {Json} u */
const grant = u => ask(t('Add a rule to {0}', u.name), {
  action: t('Add a rule'),
  content: [
    field(t('Resources'), 'resources', { required: true, placeholder: 'Topic:orders Group:billing' }, t('Topic:NAME, Group:NAME, Cluster:NAME or *. A name may end in *.')),
    row(actionNames.map(name => tick(name, name))), h('p.muted', t('A producer needs Pub on its topic, and a consumer Sub on its topic and its group.')),
    field(t('Only from'), 'sources', { placeholder: '10.0.0.0/8' }), tick(t('Deny these actions'), 'deny'),
  ],
  run(values) {
    const words = (/** @type {string} */ text) => text.split(/[\s,]+/).filter(Boolean);
    const rule = { actions: actionNames.filter(name => values[name]), sources: words(values.sources), deny: Boolean(values.deny) };
    return change(path`/users/${u.name}/grant`, { rules: words(values.resources).map(resource => ({ ...rule, resource })) });
  },
});

/** @param {Json} u @param {Json} r */
function rule(u, r) {
  const text = `${r.actions.join(', ')} · ${r.resource}`;
  const revoke = () => ask(t('Revoke'), {
    action: t('Revoke'), danger: true, content: facts([t('Access key'), u.name], [r.deny ? t('Deny') : t('Allow'), h('code', text)]),
    run: () => change(path`/users/${u.name}/revoke`, { rules: [r] }),
  });
  return h('div.row.rule', r.deny ? badge(t('Deny'), 'bad') : badge(t('Allow'), 'good'), h('code', text), r.sources && muted(t('Only from'), ' ', r.sources.join(', ')),
    r.default && badge(t('Default')), h('button.bare', { type: 'button', onclick: revoke }, t('Revoke')));
}

/** @param {Json} u */
const remove = u => ask(t('Delete {0}', u.name), {
  action: t('Delete'), danger: true, content: h('p', t('Its clients are shut out at once.')), run: () => change(path`/users/${u.name}/delete`),
});

/** @param {View} view */
export function accountsPage(view) {
  const { accounts, admin } = view.session, search = view.pick('name', 'offset');
  if (!accounts) {
    return [heading(t('Accounts')), card(null, null, empty(t('There are no accounts, so everybody may do everything'),
      t('Start the broker with an administrator. From then on every client needs an account, and this console asks for a login.'),
      copyable('CONTRAIL_ACCESS_KEY=admin CONTRAIL_SECRET_KEY=<secret> contrail serve')))];
  }
  return [
    heading(t('Accounts'), { actions: admin && button(t('Create an account'), create, 'primary') }),
    card(null, null, filters(field(t('Name contains'), 'name', { value: search.name }))),
    view.part(async read => {
      const page = await read('/users', search);
      return card(null, null, page.total ? table(page.items,
        [t('Access key'), u => row(h('strong', u.name), u.admin && badge(t('Administrator'), 'info'), u.disabled && badge(t('Disabled'), 'warn'))],
        [t('Rules'), u => (u.admin ? muted(t('May do everything')) : u.rules.length ? u.rules.map(r => rule(u, r)) : muted(t('May do nothing yet')))],
        [t('Brokers'), u => u.brokers.join(', ')],
        admin && ['', u => h('div.row.actions', !u.admin && button(t('Add a rule'), () => grant(u), 'small'), button(t('Change'), () => edit(u), 'small'), button(t('Delete'), () => remove(u), 'small')), 'tight'],
      ) : empty(t('No name contains that')), offsetPager(page, search.offset));
    }),
  ];
}
