// Starting a dry run, a replay or a discard, and following it.
//
// A selection is {request, words, size}: the part of a job's request that
// chooses letters, what to call them, and how many are open.

import { call, get, path } from './api.js';
import { cluster, isHalted } from './cluster.js';
import { ask, field, tell } from './dialog.js';
import { h } from './dom.js';
import { plural } from './format.js';
import { jobOutcome, jobPanel } from './job-panel.js';
import { announce, redraw, refresh } from './screen.js';
import { action, button } from './widgets.js';

export class Jobs {
  all = []; // newest first
  #followed = null;
  #selection = null; // of the followed job, if it was started here
  #starts = 0;

  constructor(name) {
    this.name = name;
  }

  get running() { return this.#followed?.state === 'running'; }

  async load() {
    const starts = this.#starts;
    const { jobs } = await get(path`connectors/${this.name}/dlq/jobs`);
    if (starts !== this.#starts) return; // the list is older than the followed job
    const [before, running] = [this.#followed, jobs.find((job) => job.state === 'running')];
    this.all = jobs;
    this.#followed = running ?? jobs.find((job) => job.id === before?.id) ?? before;
    if (this.#followed?.id !== before?.id) this.#selection = null;
    if (before?.state === 'running' && !this.running) announce(jobOutcome(this.#followed));
  }

  async #start(verb, selection, options) {
    const user = cluster.session.user || 'console';
    this.#followed = await call('POST', path`connectors/${this.name}/dlq/${verb}`, { ...selection.request, ...options, user });
    this.#selection = selection;
    this.#starts++;
    redraw();
    refresh();
    // By then a dialog has closed, and given the focus back.
    setTimeout(() => document.getElementById('job')?.focus());
  }

  #dryRun(selection) {
    this.#start('replay', selection, { dry_run: true }).catch((error) => tell('The dry run did not start', error));
  }

  #replay(selection) {
    ask({
      title: `Replay ${selection.words}`, verb: 'Replay',
      body: [
        h('p', `This sends ${plural(selection.size, 'open letter')} through this connector alone, with its present config. One that a later record has superseded is skipped, and one that fails again stays open.`),
        field('Reason (optional)', { name: 'reason', maxlength: 200, placeholder: 'What was fixed?' }),
        field('Letters a second for each task (optional)', { name: 'rate', type: 'number', min: 1, max: 1e9, placeholder: 'No limit' }),
        h('label.check', h('input', { type: 'checkbox', name: 'force' }),
          h('span', 'Force the unknown letters', h('small', 'Where it cannot be proved that no later record exists, an old value may overwrite a newer one.'))),
      ],
      submit: ({ reason, rate, force }) => this.#start('replay', selection, { reason, force: Boolean(force), ...(rate && { rate: Number(rate) }) }),
    });
  }

  #discard(selection) {
    ask({
      title: `Discard ${selection.words}`, verb: 'Discard', danger: true,
      body: [
        h('p', `This closes ${plural(selection.size, 'open letter')}${selection.request.ids ? '' : ', and any more that have just arrived,'} without writing anything. A discarded letter stays in the topic, but is not replayed.`),
        field('Reason', { name: 'reason', required: true, maxlength: 200, pattern: '.*\\S.*' }, 'Recorded with your name and the time.'),
      ],
      submit: ({ reason }) => this.#start('discard', selection, { reason }),
    });
  }

  #cancel = async () => {
    await call('DELETE', path`connectors/${this.name}/dlq/jobs/${this.#followed.id}`).catch((error) => tell('The job was not canceled', error));
    refresh();
  };

  #dismiss = () => {
    this.#followed = null;
    redraw();
  };

  buttons(selection, size = '') {
    const cannotClose = (this.running && 'Another job is running.') || (selection.size === 0 && 'No letter here is open.');
    const cannotWrite = cannotClose || (isHalted(cluster.connectors.get(this.name)) && 'The connector must be running.');
    const one = (label, onclick, unavailable, kind = '') =>
      action(selection.request.all ? `${label} all` : label, onclick, { class: `${size} ${kind}`, unavailable, 'aria-label': `${label} ${selection.words}` });
    return [
      one('Dry run', () => this.#dryRun(selection), cannotWrite),
      one('Replay', () => this.#replay(selection), cannotWrite),
      one('Discard', () => this.#discard(selection), cannotClose, 'danger'),
    ];
  }

  // The panel offers the next step: after a dry run, to try again or to replay.
  panel() {
    const [job, selection] = [this.#followed, this.#selection];
    if (!job) return null;
    if (this.running) return jobPanel(job, action('Cancel job', this.#cancel, { key: 'cancel' }));
    const { failed, applied, superseded, filtered, unknown } = job.counts;
    return jobPanel(job, [
      selection && job.dry_run && applied + superseded + filtered + unknown > 0 && action('Replay now', () => this.#replay(selection), { class: 'primary' }),
      selection && failed > 0 && action('Dry run again', () => this.#dryRun(selection)),
      button('Dismiss', this.#dismiss, { class: 'quiet' }),
    ]);
  }
}
