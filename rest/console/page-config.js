// Creating a connector, and editing one: as a form, or as JSON.

import { get } from './api.js';
import { cluster, isAdmin, poll } from './cluster.js';
import { fieldId, Fields } from './config-fields.js';
import { crumbs, frame } from './connector-frame.js';
import { h } from './dom.js';
import { Draft, parseConfig } from './draft.js';
import { plural, visible } from './format.js';
import { to } from './routes.js';
import { announce, redraw } from './screen.js';
import { action, button, card, code, failure, loading, notice } from './widgets.js';

class Editor {
  #json = null; // the text, while it is edited as JSON
  #jsonError = null;
  #busy = null;

  constructor(stored, plugins) {
    this.draft = new Draft(stored);
    this.fields = new Fields(this.draft, plugins);
  }

  async #attempt(busy, work) {
    if (this.#busy || this.#jsonError) return;
    this.#busy = busy;
    redraw();
    try {
      await work();
    } catch (error) {
      this.draft.error = error;
    }
    this.#busy = null;
    this.fields.showAllProblems = true;
    redraw();
    if (this.draft.error || this.draft.errors.length) (document.querySelector('#verdict button') ?? document.getElementById('verdict'))?.focus();
  }

  #check = () => this.#attempt('Trying the config against its destination…', () => this.draft.check());

  #save = () => {
    this.#attempt('Saving…', async () => {
      await this.draft.validate();
      if (this.draft.error || this.draft.errors.length) return;
      const name = await this.draft.save();
      await poll();
      announce(`${this.draft.stored ? 'Saved' : 'Created'} ${name}`);
      location.assign(to.connector(name));
    });
  };

  #toggleJSON = () => {
    this.#json = this.#json === null ? JSON.stringify(this.draft.config, null, 2) : null;
    redraw();
  };

  #jsonView(readonly) {
    const oninput = (event) => {
      [this.#json, this.#jsonError] = [event.target.value, null];
      try {
        this.draft.replace(parseConfig(this.#json));
      } catch (error) {
        this.#jsonError = error;
      }
      redraw();
    };
    return card('JSON', h('span.muted', 'A flat config, or a name and a config'),
      h('div.body', h('textarea', { id: 'json', rows: 22, spellcheck: 'false', 'aria-label': 'The config as JSON', readonly, value: this.#json, oninput })));
  }

  #problemList(tone, noun, problems) {
    const jump = (key) => (this.#json === null ? button(visible(key), () => document.getElementById(fieldId(key)).focus(), { class: 'link' }) : code(key));
    return problems.length > 0 && notice(tone, plural(problems.length, noun),
      h('ul', problems.map(({ key, message }) => h('li', key && [jump(key), ' '], visible(message)))));
  }

  #verdict() {
    const { guarantee, error, errors } = this.draft;
    const { problems } = this.fields;
    if (this.#busy) return h('p.muted', h('span.spinner'), ` ${this.#busy}`);
    if (this.#jsonError) return failure('This is not a config yet', this.#jsonError);
    return [
      error && failure('The request failed', error),
      this.#problemList('bad', 'error', problems.filter((problem) => !problem.warning)),
      this.#problemList('warn', 'warning', problems.filter((problem) => problem.warning)),
      guarantee && errors.length === 0
        ? notice('good', 'The check passed', `Guarantee: ${guarantee.replaceAll('_', ' ')}`)
        : h('p.muted', 'Keys are validated as you type. Check also tries the destination, and gives warnings and the guarantee. It changes nothing.'),
    ];
  }

  view() {
    const readonly = !isAdmin();
    const { stored, changes } = this.draft;
    const blocked = this.#busy ?? (this.#jsonError && 'Mend the JSON first.');
    // Enter in a field must not start a connector on half a config.
    return h('form.editor', { onsubmit: (event) => event.preventDefault() },
      h('div.stack', this.#json === null ? this.fields.view(readonly) : this.#jsonView(readonly)),
      h('div.side', card('Review', button(this.#json === null ? 'JSON' : 'Form', this.#toggleJSON, { class: 'small', 'aria-label': `Show as ${this.#json === null ? 'JSON' : 'a form'}`, unavailable: blocked }),
        h('div.body',
          h('div.stack', { id: 'verdict', tabindex: -1, 'aria-live': 'polite' }, readonly ? h('p.muted', 'Your role is read-only: you can read this config, but not change it.') : this.#verdict()),
          stored && changes.length > 0 && h('p', 'Saving restarts the tasks, and changes ', changes.map(([key], i) => [i > 0 && ', ', code(key)]), '.'),
          h('div.tools',
            action('Check', this.#check, { unavailable: blocked }),
            action(stored ? 'Save' : 'Create', this.#save, { class: 'primary', unavailable: blocked ?? (stored && changes.length === 0 && 'Nothing has changed.') }))))));
  }
}

// stored returns the config to start from: null for a new connector, undefined for a missing one.
function editing(stored) {
  let editor, error;
  return {
    async load() {
      if (editor || stored() === undefined) return;
      try {
        const opened = new Editor(stored(), (await get('connector-plugins')).map((plugin) => plugin.class));
        if (isAdmin()) await opened.draft.validate();
        editor = opened;
      } catch (refusal) {
        error = refusal;
      }
    },
    view: () => editor?.view() ?? (error ? failure('Cannot list the plugins', error) : loading('the plugins')),
  };
}

export function createPage() {
  const { load, view } = editing(() => null);
  return { title: 'New connector', load, view: () => [crumbs, h('div.heading', h('h1', 'New connector')), view()] };
}

export function configPage({ name }) {
  const { load, view } = editing(() => cluster.connectors.get(name)?.config);
  return { title: `Configuration of ${name}`, load, view: () => frame(name, 'config', view) };
}
