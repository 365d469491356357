// One dead letter: why it failed, where it came from, and what it holds.

import { get, path } from './api.js';
import { cluster, isAdmin } from './cluster.js';
import { frame } from './connector-frame.js';
import { h } from './dom.js';
import { count, visible } from './format.js';
import { Jobs } from './jobs.js';
import { origin } from './page-letters.js';
import { describe, payloadBlock, payloadLine } from './payload.js';
import { to } from './routes.js';
import { ago, badge, block, card, code, empty, facts, failure, loading, table } from './widgets.js';

function why(name, { letter, trace }) {
  return card('Error', null, h('div.body',
    letter.message && h('p.lines', visible(letter.message)),
    facts([
      ['Cause', h('a', { href: to.letters(name, { cause: letter.cause }) }, code(letter.cause))],
      ['Class', visible(letter.class)],
      ['Stage', letter.stage && code(letter.stage)],
      ['Origin', code(origin(letter))],
      ['Position', letter.position && code(letter.position)],
      ['Failed', letter.time && [ago(letter.time), h('span.muted', ` · ${letter.time}`)]],
      ['Attempts', count(letter.attempts)],
      ['Last job', letter.note && visible(letter.note)],
    ]),
    trace && h('details', h('summary', 'Chain of causes'), block('Chain of causes', visible(trace)))));
}

function record({ key, value, headers }) {
  const payload = (title, p) => card(title, h('span.muted', describe(p)), h('div.body', payloadBlock(title, p)));
  return [
    payload('Value', value),
    payload('Key', key),
    card('Headers', h('span.muted', "The record's own, in order"), headers.length === 0
      ? h('div.body', h('p.muted', 'None'))
      : table([['Name', 'origin'], ['Value', 'fill']], headers.map((header) => ({ cells: [code(header.name), payloadLine(header.value)] })))),
  ];
}

export function letterPage({ name, id }) {
  const jobs = new Jobs(name);
  let shown, shownAfter, error;

  async function load() {
    if (!cluster.connectors.has(name) || !isAdmin()) return;
    try {
      await jobs.load();
      // A payload may be large, and only a job changes a letter that is not held.
      const lastJob = JSON.stringify(jobs.all[0] ?? null);
      if (lastJob !== shownAfter || shown.letter.state === 'held') shown = await get(path`connectors/${name}/dlq/letters/${id}`);
      [shownAfter, error] = [lastJob, null];
    } catch (refusal) {
      error = refusal;
    }
  }

  const body = () => [
    h('div.heading',
      h('div.title', h('h2', `Letter ${visible(id)}`), shown && badge(shown.letter.state), h('a', { href: to.letters(name) }, 'Back to the causes')),
      shown?.letter.state === 'open' && h('div.tools', jobs.buttons({ request: { ids: [id] }, words: `letter ${id}`, size: 1 }))),
    error && failure('Cannot read this letter', error),
    jobs.panel(),
    shown ? h('div.pair', why(name, shown), h('div.stack', record(shown))) : !error && loading('the letter'),
  ];

  const withheld = () => h('div.card', empty('Your role is read-only, and sees no payload', 'The list of dead letters shows the origin and the error of each.'));

  return { title: `Letter ${id} of ${name}`, load, hurried: () => jobs.running, view: () => frame(name, 'letters', isAdmin() ? body : withheld) };
}
