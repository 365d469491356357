import { whyNoWrites } from './cluster.js';
import { h } from './dom.js';
import { capital, count, span, visible } from './format.js';

export const tones = {
  running: 'good', replayed: 'good', done: 'good',
  failed: 'bad', degraded: 'bad', held: 'bad',
  retrying: 'warn', open: 'warn',
  restarting: 'info', superseded: 'info',
};

export const badge = (state, tone = tones[state.toLowerCase()]) => h('span.badge', { class: tone }, capital(state));

// A button that is unavailable keeps the focus, and says why.
export function button(label, onclick, { unavailable, ...props } = {}) {
  return h('button', {
    type: 'button', ...props, title: unavailable || props.title, 'aria-disabled': unavailable ? 'true' : null,
    onclick: unavailable ? (event) => event.preventDefault() : onclick,
  }, label);
}

// An action is a button that changes something.
export const action = (label, onclick, props = {}) => button(label, onclick, { ...props, unavailable: whyNoWrites() ?? props.unavailable });

export function card(title, tools, ...body) {
  return h('section.card', { 'aria-label': title, tabindex: -1 }, h('header', h('h2', title), tools && h('div.tools', tools)), body);
}

// columns are [heading, class]. On a narrow window the class "wide" is hidden.
export function table(columns, rows) {
  return h('div.scroll', h('table',
    h('thead', h('tr', columns.map(([heading, kind]) => h('th', { scope: 'col', class: kind }, kind === 'actions' ? h('span.unseen', heading) : heading)))),
    h('tbody', rows.map(({ key, cells, ...props }) =>
      h('tr', { key, ...props }, cells.map((cell, i) => h('td', { class: columns[i][1] }, cell)))))));
}

// facts leaves out the rows that have no value.
export const facts = (rows) => h('dl.facts', rows.map(([name, value]) => (value || value === 0) && [h('dt', name), h('dd', value)]));

export const figures = (items) => h('dl.figures', items.map(({ label, value, tone }) =>
  h('div', h('dt', h('span.dot', { class: tone }), label), h('dd', { class: !value && 'muted' }, count(value)))));

export function notice(tone, title, body, tools) {
  return h('div.notice', { class: tone }, h('div.words', h('strong', title), body && h('div', body)), tools && h('div.tools', tools));
}

export const failure = (title, error) => h('div', { role: 'alert' }, notice('bad', title, h('span.lines', visible(error.message))));

export const empty = (title, body, tools) => h('div.empty', h('strong', title), h('p', body), tools);

export const loading = (what) => h('div.empty', { role: 'status' }, h('span.spinner'), h('p', `Loading ${what}…`));

export const code = (text) => h('code', visible(text));

// A block scrolls, so the keyboard must be able to reach it.
export const block = (label, ...content) => h('pre', { tabindex: 0, role: 'group', 'aria-label': label }, content);

export const none = h('span.muted', '–');

export const number = (n) => (n == null ? none : h('span', { class: !n && 'muted' }, count(n)));

export function ago(time) {
  const since = Date.now() - Date.parse(time);
  return Number.isNaN(since) ? none : h('time', { datetime: time, title: time }, `${span(since)} ago`);
}
