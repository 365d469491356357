// How a job is shown: the one that is followed, and the record of all.

import { shares } from './charts.js';
import { h } from './dom.js';
import { capital, count, plural, visible } from './format.js';
import { ago, badge, card, code, figures, none, notice, table } from './widgets.js';

const outcomes = [
  { key: 'applied', did: 'applied', would: 'would apply', tone: 'good' },
  { key: 'superseded', did: 'superseded', would: 'superseded', tone: 'info' },
  { key: 'filtered', did: 'filtered', would: 'would be filtered', tone: 'plain' },
  { key: 'failed', did: 'failed again', would: 'would still fail', tone: 'bad' },
  { key: 'unknown', did: 'unknown', would: 'unknown', tone: 'warn' },
  { key: 'discarded', did: 'discarded', would: 'would be discarded', tone: 'plain' },
];

const kindOf = (job) => (job.dry_run ? 'Dry run' : capital(job.action));

const partsOf = (job) => outcomes.filter(({ key }) => (key === 'discarded') === (job.action === 'discard'))
  .map(({ key, did, would, tone }) => ({ label: job.dry_run ? would : did, value: job.counts[key], tone }));

const tally = (job) => partsOf(job).filter((part) => part.value).map(({ value, label }) => `${count(value)} ${label}`).join(', ');

export const jobOutcome = (job) => `${kindOf(job)} ${job.state}: ${tally(job) || 'no letter was handled'}`;

function reasons(tone, title, groups) {
  return groups.length > 0 && notice(tone, title, h('ul', groups.map((group) =>
    h('li', `${plural(group.count, 'letter')}: `, group.cause && [code(group.cause), ' '], visible(group.message)))));
}

export function jobPanel(job, tools) {
  const running = job.state === 'running';
  return h('section.card.job', { id: 'job', tabindex: -1, 'aria-label': 'Job' },
    h('header',
      h('div.title', h('h2', running ? `${kindOf(job)} in progress` : jobOutcome(job)), h('span.muted', visible(job.selection), job.dry_run && ' · changes nothing')),
      h('div.tools', tools)),
    h('div.body',
      h('div.inline', running ? h('progress', { max: job.total || 1, value: job.done, 'aria-label': 'Progress' }) : shares(partsOf(job), job.total),
        h('span.muted.tight', `${count(job.done)} of ${count(job.total)}`)),
      figures(partsOf(job).map((part) => ({ ...part, label: capital(part.label) }))),
      running && job.waiting && notice('warn', 'Waiting', visible(job.waiting)),
      job.error && notice('bad', 'The job stopped', visible(job.error)),
      reasons('bad', 'Still to fix', job.failures),
      reasons('warn', 'Not proved safe, so left open unless forced', job.unknowns),
      job.unchecked && notice('info', 'Not checked', visible(job.unchecked))));
}

export function jobHistory(jobs) {
  const shown = 20;
  return jobs.length > 0 && card('History', jobs.length > shown && h('span.muted', `The latest ${shown} of ${count(jobs.length)} jobs`),
    table([['Job', 'tight'], ['Letters', 'wide'], ['Outcome'], ['Reason'], ['By', 'wide'], ['Started', 'number']], jobs.slice(0, shown).map((job) => ({
      key: job.id,
      cells: [
        [kindOf(job), job.force && ', forced', job.state !== 'done' && [' ', badge(job.state)]],
        visible(job.selection), [tally(job) || none, job.error && h('div.muted', visible(job.error))], visible(job.reason) || none, visible(job.user) || none, ago(job.created),
      ],
    }))));
}
