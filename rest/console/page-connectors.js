// All connectors, those in trouble first.

import { latest, sparkline } from './charts.js';
import { cluster, condition, hasLetters, totalLag, waiting } from './cluster.js';
import { h } from './dom.js';
import { count, plural, rate, sum, visible } from './format.js';
import { ratesOf } from './rates.js';
import { to } from './routes.js';
import { redraw } from './screen.js';
import { action, badge, card, empty, none, number, table } from './widgets.js';

const urgency = (c) => ({ FAILED: 4, DEGRADED: 3, RETRYING: 2 })[condition(c)] ?? Number(waiting(c.name) > 0);

const tile = (label, figure, note, tone) => h('div.card.tile', h('dt.label', label), h('dd.figure', { class: tone }, figure), h('dd.muted', note));

function totals(connectors) {
  const tasks = connectors.flatMap((c) => c.tasks);
  const failed = tasks.filter((task) => task.state === 'FAILED').length;
  const retrying = tasks.filter((task) => task.activity === 'retrying').length;
  const perSecond = (series) => rate(sum(connectors, (c) => latest(ratesOf(c.name), series)));
  const letters = sum(connectors, (c) => waiting(c.name) ?? 0);
  return h('dl.tiles',
    tile('Tasks running', `${count(tasks.filter((task) => task.state === 'RUNNING').length)} of ${count(tasks.length)}`,
      `${count(failed)} failed, ${count(retrying)} retrying`, failed > 0 && 'bad'),
    tile('Written', [perSecond('written'), h('small', ' records/s')], `${perSecond('failed')}/s failing`),
    tile('Lag', number(totalLag(connectors)), 'records ahead of the sinks'),
    tile('Dead letters', count(letters), `waiting in ${plural(connectors.filter((c) => waiting(c.name)).length, 'connector')}`, letters > 0 && 'warn'));
}

function activity(c) {
  const trouble = c.trace ?? c.tasks.find((task) => task.trace)?.trace ?? c.tasks.find((task) => task.detail)?.detail;
  if (trouble) return h('div.clamp', { title: visible(trouble) }, visible(trouble));
  const activities = Map.groupBy(c.tasks, (task) => (task.state === 'RUNNING' && task.activity) || task.state.toLowerCase());
  return h('span.muted', [...activities].map(([name, tasks]) => `${plural(tasks.length, 'task')} ${name}`).join(', ') || 'No tasks');
}

function lettersLink(c) {
  const letters = waiting(c.name);
  if (!hasLetters(c)) return h('span.muted', 'No DLQ');
  if (!letters) return letters === 0 ? number(0) : none;
  return h('a.badge.warn', { href: to.letters(c.name), 'aria-label': `${plural(letters, 'dead letter')} of ${c.name}` }, `${count(letters)} to fix`);
}

function row(c) {
  return {
    key: c.name,
    cells: [
      [h('a.name', { href: to.connector(c.name) }, visible(c.name)), h('div.muted', visible(c.config['connector.class']?.split('.').at(-1) ?? c.type))],
      badge(condition(c)), activity(c), sparkline(ratesOf(c.name), 'written'), sparkline(ratesOf(c.name), 'failed'), number(c.lag), lettersLink(c),
    ],
  };
}

export function connectorsPage() {
  let search = '';
  const oninput = (event) => {
    search = event.target.value;
    redraw();
  };
  const matches = (c) => [c.name, c.config['connector.class'], condition(c)].join(' ').toLowerCase().includes(search.trim().toLowerCase());

  function view() {
    const all = [...cluster.connectors.values()];
    const listed = all.filter(matches).sort((a, b) => urgency(b) - urgency(a));
    return [
      h('div.heading', h('h1', 'Connectors'), action('New connector', () => location.assign(to.create), { class: 'primary' })),
      all.length === 0
        ? h('div.card', empty('No connectors yet', ['A connector moves records between Kafka and another system. Create one here, or run ', h('code', 'connectd apply FILE'), '.']))
        : [
          totals(all),
          card(plural(all.length, 'connector'), h('input', { type: 'search', placeholder: 'Filter by name, class or state', 'aria-label': 'Filter connectors', value: search, oninput }),
            listed.length === 0
              ? empty('No connector matches', 'Clear the filter to see them all.')
              : table([['Name', 'subject'], ['State'], ['Activity', 'wide fill'], ['Written/s', 'number wide'], ['Failed/s', 'number wide'], ['Lag', 'number wide'], ['Dead letters', 'number']], listed.map(row))),
        ],
    ];
  }
  return { title: 'Connectors', view };
}
