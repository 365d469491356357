import { h, patch } from './dom.js';
import { button, failure } from './widgets.js';

function newDialog(title) {
  const dialog = document.body.appendChild(document.createElement('dialog'));
  dialog.setAttribute('aria-label', title);
  dialog.onclose = () => dialog.remove();
  addEventListener('hashchange', () => dialog.close(), { once: true });
  return dialog;
}

// ask opens a form over the page, and stays open until submit(fields) has
// succeeded or the user gives up. The browser then returns the focus.
export function ask({ title, body, verb, danger, submit }) {
  const dialog = newDialog(title);
  let error, busy;

  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    [busy, error] = [true, null];
    draw();
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (refusal) {
      [busy, error] = [false, refusal];
      draw();
    }
  }

  const draw = () => patch(dialog, h('form', { onsubmit },
    h('h2', title),
    body,
    error && failure(`${verb} failed`, error),
    h('div.tools',
      button('Cancel', () => dialog.close()),
      button(verb, null, { type: 'submit', class: danger ? 'danger solid' : 'primary', unavailable: busy && 'Waiting for the worker.' }))));

  draw();
  dialog.showModal();
}

export const field = (label, props, hint) => h('label.stacked', h('span', label), h('input', { autocomplete: 'off', ...props }), hint && h('small', hint));

// tell shows why an action that needed no form has failed.
export function tell(title, error) {
  const dialog = newDialog(title);
  patch(dialog, h('form', { method: 'dialog' }, failure(title, error), h('div.tools', h('button', 'Close'))));
  dialog.showModal();
}
