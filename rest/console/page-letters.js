// A connector's dead letters: by cause, then one by one.

import { address, get, path, query } from './api.js';
import { shares } from './charts.js';
import { cluster, hasLetters, isAdmin, isHalted, summarize } from './cluster.js';
import { frame } from './connector-frame.js';
import { h } from './dom.js';
import { capital, count, plural, sum, visible } from './format.js';
import { jobHistory } from './job-panel.js';
import { Jobs } from './jobs.js';
import { currentRoute, to } from './routes.js';
import { redraw, refresh } from './screen.js';
import { ago, badge, button, card, code, empty, failure, loading, none, notice, number, table, tones } from './widgets.js';

const pageSize = 20;
const states = ['open', 'held', 'replayed', 'superseded', 'discarded', 'passed'];

const total = (counts) => sum(states, (state) => counts[state]);

export const origin = ({ topic, partition, offset }) => (offset == null ? topic : `${topic}[${partition}]@${offset}`);

function remarks(c, { counts, read, unread, unattributed }) {
  return [
    unread > 0 && notice('info', 'Reading the topic, so these counts are partial', h('progress', { max: read + unread, value: read, 'aria-label': 'Offsets read' })),
    counts.held > 0 && notice('bad', `${plural(counts.held, 'letter')} held`,
      ['A task has stopped at a bad record, which needs no replay. Fix the cause and restart the connector, or set ', code('errors.tolerance=all'), ' to let the rest flow.']),
    counts.open > 0 && isHalted(c) && notice('info', 'The connector is not running', 'Its tasks do the replay, so resume or restart it first.'),
    unattributed > 0 && notice('info', `${plural(unattributed, 'record')} left out`, 'They are in the topic, but their headers name no connector.'),
  ];
}

const steps = h('ol.steps',
  h('li', h('strong', 'Fix the cause'), ' in the destination or the config'),
  h('li', h('strong', 'Dry run'), ' to see what would happen'),
  h('li', h('strong', 'Replay'), ', which skips what newer records replaced'));

function causeRow(name, cause, filter, largest, jobs) {
  const { id, counts } = cause;
  const present = states.filter((state) => counts[state]);
  return {
    key: `${cause.class} ${id}`,
    class: id === filter.cause && 'chosen',
    cells: [
      [h('a.name', { href: to.letters(name, { cause: id, state: counts.open + counts.held ? null : 'all' }) }, code(id)), ' ', h('span.pill', cause.class),
        h('div.muted.clamp', { title: visible(cause.message) }, visible(cause.message))],
      h('strong', number(counts.open)),
      [shares(present.map((state) => ({ value: counts[state], tone: tones[state] ?? 'plain' })), largest),
        h('div.muted', present.map((state) => `${count(counts[state])} ${state}`).join(', '))],
      [ago(cause.last_seen), h('div.muted', 'first ', ago(cause.first_seen))],
      counts.open > 0 && h('div.tools', jobs.buttons({ request: { cause: id, class: cause.class }, words: `cause ${visible(id)}`, size: counts.open }, 'small')),
    ],
  };
}

function causes(name, summary, filter, jobs) {
  const { open } = summary.counts;
  const largest = Math.max(...summary.causes.map((cause) => total(cause.counts)));
  return card('Causes', open > 0 ? jobs.buttons({ request: { all: true }, words: 'all open letters', size: open }) : summary.counts.held === 0 && badge('nothing open', 'good'),
    open > 0 && steps,
    table([['Cause', 'fill'], ['Open', 'number'], ['States', 'wide states'], ['Last seen', 'number wide'], ['Actions', 'actions']],
      summary.causes.map((cause) => causeRow(name, cause, filter, largest, jobs))));
}

function stateFilter(name, summary, filter) {
  const chosen = summary.causes.filter((cause) => !filter.cause || cause.id === filter.cause);
  const link = (label, state, of) => h('a', { key: label, href: to.letters(name, { ...filter, state }), 'aria-current': filter.state === state && 'true' },
    label, ' ', h('span.muted', count(sum(chosen, (cause) => of(cause.counts)))));
  return h('nav.segments', { 'aria-label': 'State of the letters' },
    link('To fix', undefined, (counts) => counts.open + counts.held),
    states.slice(2).map((state) => (state !== 'passed' || summary.counts.passed > 0) && link(capital(state), state, (counts) => counts[state])),
    link('All', 'all', total));
}

const letterRow = (name, letter) => ({
  key: letter.id,
  cells: [
    h('a.name', { href: to.letter(name, letter.id), 'aria-label': `Letter ${letter.id}` }, code(letter.id)), badge(letter.state), code(origin(letter)),
    h('div.clamp.single', visible(letter.note || letter.message || letter.cause)), count(letter.attempts), letter.time ? ago(letter.time) : none,
  ],
});

export function lettersPage({ name }) {
  const jobs = new Jobs(name);
  let error, listing, cursors = [], cursorsFilter;

  // A new filter starts at its first page.
  function listRoute() {
    const { cause, state } = currentRoute().filter ?? {};
    if (cursorsFilter !== query({ cause, state })) [cursors, cursorsFilter] = [[], query({ cause, state })];
    return path`connectors/${name}/dlq/letters` + query({ cause, state, after: cursors.at(-1), limit: pageSize });
  }

  async function load() {
    const c = cluster.connectors.get(name);
    if (!c || !hasLetters(c)) return;
    try {
      // The job comes first, so that the counts are never older than its outcome.
      await jobs.load();
      const route = listRoute();
      if ((await summarize(name)).unread === 0) listing = { ...(await get(route)), route };
      error = null;
    } catch (refusal) {
      error = refusal;
    }
  }

  function turn(next) {
    cursors = next;
    redraw();
    refresh();
  }

  function letters(summary, filter) {
    const current = listing?.route === listRoute();
    return card('Letters', [
      filter.cause && h('a.button.small', { href: to.letters(name, { state: filter.state }), 'aria-label': `Stop filtering by ${filter.cause}` }, code(filter.cause), ' ×'),
      stateFilter(name, summary, filter),
      isAdmin() && h('a.button.small', { href: address(path`connectors/${name}/dlq/export` + query({ cause: filter.cause, state: filter.state })), download: `${name}-dlq.jsonl` }, 'Export'),
    ],
    !current ? loading('letters')
      : listing.letters.length === 0 ? empty(filter.state ? 'No such letters' : 'Nothing to fix', 'Choose another state to see the rest.')
        : table([['Letter', 'tight'], ['State'], ['Origin', 'origin'], ['Error', 'wide fill'], ['Attempts', 'number wide'], ['Failed', 'number wide']], listing.letters.map((letter) => letterRow(name, letter))),
    (cursors.length > 0 || listing?.next) && h('footer.tools', h('span.muted', `Page ${cursors.length + 1}`),
      button('Previous', () => turn(cursors.slice(0, -1)), { class: 'small', unavailable: cursors.length === 0 && 'This is the first page.' }),
      button('Next', () => turn([...cursors, listing.next]), { class: 'small', unavailable: !(current && listing.next) && 'There is no further page.' })));
  }

  function body(c) {
    if (!hasLetters(c)) {
      return h('div.card', empty('This connector has no dead-letter topic',
        ['Set ', code('errors.deadletterqueue.topic.name'), ' and ', code('errors.tolerance=all'), ' to keep bad records and let the rest flow.'],
        h('a.button', { href: to.config(name) }, 'Edit config')));
    }
    const [summary, { filter = {} }] = [cluster.summaries.get(name), currentRoute()];
    return [
      error && failure('Cannot read the dead letters', error),
      summary ? remarks(c, summary) : !error && loading('dead letters'),
      jobs.panel(),
      summary?.causes.length > 0 && [causes(name, summary, filter, jobs), letters(summary, filter)],
      summary?.causes.length === 0 && summary.unread === 0 && h('div.card', empty('No dead letters', ['Nothing of this connector is in ', code(summary.topic), '.'])),
      jobHistory(jobs.all),
    ];
  }

  return { title: `Dead letters of ${name}`, load, hurried: () => jobs.running, view: () => frame(name, 'letters', body) };
}
