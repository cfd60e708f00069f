import { post } from './api.js';
import { fill, h } from './dom.js';
import { t } from './i18n.js';
import { button, incomplete, notice } from './ui.js';

/** @typedef {import('./dom.js').Child} Child */
/** @typedef {import('./dom.js').Json} Json */

/**
 * A step of a dialog. run gets the fields' values, and may return a step to follow. One without run
 * only informs. A step that follows may have back, which returns to the one before.
 * @typedef {{
 *   content: Child, action?: string, danger?: boolean, back?: boolean, keepsPage?: boolean,
 *   run?: (values: Json, work: {show: (...content: Child[]) => void, signal: AbortSignal}) => Promise<Step | void>,
 * }} Step
 */

/** Opens a dialog. If it ran anything, the page is drawn again when it closes, unless it keepsPage. @param {string} title @param {Step} first */
export function ask(title, first) {
  const closing = new AbortController();
  let ran = false;
  const dialog = h('dialog', { 'aria-label': title, onclose() {
    closing.abort();
    dialog.remove();
    if (ran && !first.keepsPage) dispatchEvent(new Event('changed'));
  } });

  /** @param {HTMLElement} form */
  function enter(form) {
    fill(dialog, form);
    (form.querySelector('input, select, textarea') ?? form.querySelector('footer button')).focus();
  }

  /** @param {Step} step @param {HTMLElement} [before] */
  function formOf(step, before) {
    const report = h('div.stack');
    const submit = step.run && h(`button.button.${step.danger ? 'danger' : 'primary'}`, step.action);
    /** @param {SubmitEvent} event */
    async function onsubmit(event) {
      event.preventDefault();
      if (submit.disabled) return;
      ran = submit.disabled = true;
      fill(report);
      try {
        const next = await step.run(Object.fromEntries(new FormData(form)), { show: (...content) => fill(report, content), signal: closing.signal });
        if (next) enter(formOf(next, form));
        else dialog.close();
      } catch (error) {
        if (dialog.open) fill(report, notice('bad', error.message));
      }
      submit.disabled = false;
    }
    const form = h('form.stack', { onsubmit }, h('h2', title), step.content, report,
      h('footer', step.back && button(t('Back'), () => enter(before)), button(step.run ? t('Cancel') : t('Close'), () => dialog.close()), submit));
    return form;
  }

  document.body.append(dialog);
  dialog.showModal();
  enter(formOf(first));
}

/** @param {...Child} content */
export function toast(...content) {
  const note = h('div.toast', content);
  document.getElementById('toasts').append(note);
  setTimeout(() => note.remove(), 6000);
}

/** Makes a change. A step follows only if some broker failed. @param {string} route @param {Json} [body] @returns {Promise<Step | void>} */
export async function change(route, body) {
  const { data, failures } = await post(route, body);
  if (failures) return { content: [h('p', t('Done on {0}.', data.brokers.join(', '))), incomplete(failures)] };
  toast(t('Done on {0}.', data.brokers.join(', ')));
}
