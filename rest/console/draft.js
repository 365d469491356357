// A config that is being edited, and what the worker thinks of it.

import { call, path } from './api.js';
import { redraw } from './screen.js';

const typingPause = 300;

// parseConfig takes a flat config or {"name", "config"}, and keeps a number's own digits.
export function parseConfig(text) {
  const parsed = JSON.parse(text.trim(), (_, value, context) => (typeof value === 'number' || typeof value === 'boolean' ? context.source : value));
  if (parsed?.constructor !== Object) throw new Error('A config is a JSON object, such as {"name": "orders"}.');
  const config = parsed.config?.constructor === Object ? { name: parsed.name ?? '', ...parsed.config } : parsed;
  const nested = Object.keys(config).filter((key) => typeof config[key] !== 'string');
  if (nested.length) throw new Error(`A value is a string, a number or a boolean, and a list is one string such as "a,b". Change ${nested.join(', ')}.`);
  return config;
}

export class Draft {
  keys = new Map(); // what the plugin declares, by name
  problems = [];
  guarantee = null; // set while the last live check still holds
  error = null;
  #version = 0;
  #timer;

  // stored is null for a new connector.
  constructor(stored) {
    this.stored = stored;
    this.values = new Map(Object.entries(stored ?? {}));
  }

  get config() { return Object.fromEntries(this.values); }
  get errors() { return this.problems.filter((problem) => !problem.warning); }

  // changes holds null for a key that is removed.
  get changes() {
    const stored = new Map(Object.entries(this.stored ?? {}));
    const keys = new Set([...stored.keys(), ...this.values.keys()]);
    return [...keys].filter((key) => stored.get(key) !== this.values.get(key)).map((key) => [key, this.values.get(key) ?? null]);
  }

  set(key, value) {
    if (value === '') this.values.delete(key);
    else this.values.set(key, value);
    this.#edited();
  }

  replace(config) {
    this.values = new Map(Object.entries({ ...config, ...(this.stored && { name: this.stored.name }) }));
    this.#edited();
  }

  #edited() {
    this.#version++;
    this.guarantee = this.error = null;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.validate().then(redraw), typingPause);
  }

  // An answer is dropped if the config has changed since the question.
  async #ask(method, route, take) {
    clearTimeout(this.#timer);
    const version = ++this.#version;
    try {
      const answer = await call(method, route, this.config);
      if (version === this.#version) take(answer);
    } catch (error) {
      if (version === this.#version) this.error = error;
    }
  }

  // validate calls no server but the worker.
  async validate() {
    const plugin = this.values.get('connector.class')?.trim();
    this.guarantee = this.error = null;
    if (!plugin) {
      this.keys = new Map();
      this.problems = [{ key: 'connector.class', message: 'is required' }];
      return;
    }
    await this.#ask('PUT', path`connector-plugins/${plugin}/config/validate`, ({ configs }) => {
      this.keys = new Map(configs.filter((entry) => entry.definition).map(({ definition, value }) =>
        [definition.name, { ...definition, choices: value.recommended_values, offered: value.visible }]));
      this.problems = configs.flatMap(({ value }) => value.errors.map((message) => ({ key: value.name, message })));
    });
  }

  // check tries the config against its destination, and stores nothing.
  async check() {
    this.guarantee = this.error = null;
    await this.#ask('POST', 'check', ({ problems, guarantee }) => Object.assign(this, { problems, guarantee }));
  }

  // Only the changed keys are sent, so that somebody else's edit of the others stands.
  async save() {
    const name = this.stored?.name ?? this.values.get('name')?.trim();
    if (this.stored) await call('PATCH', path`connectors/${name}/config`, Object.fromEntries(this.changes));
    else await call('POST', 'connectors', { name, config: { ...this.config, name } });
    return name;
  }
}
