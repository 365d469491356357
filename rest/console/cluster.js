// What is known of the cluster, which every page shows some of.

import { get, path, pollPatience } from './api.js';
import { sum } from './format.js';
import { sample } from './rates.js';
import { redraw } from './screen.js';

const summaryLife = 10_000;

export const cluster = {
  session: null, // who is logged in, and the worker's health
  connectors: null, // by name, once loaded
  summaries: new Map(), // of dead letters, by connector
  updated: null,
  error: null, // of the last poll
};

export const hasLetters = (connector) => Boolean(connector.config['errors.deadletterqueue.topic.name']?.trim());

export const isAdmin = () => cluster.session?.role === 'admin';

// whyNoWrites is the reason that nothing can be changed now, if there is one.
export function whyNoWrites() {
  if (!isAdmin()) return 'Your role is read-only.';
  return cluster.error ? 'The worker cannot be reached.' : null;
}

// totalLag is null when none of the tasks or connectors knows its lag.
export const totalLag = (all) => (all.some(({ lag }) => lag != null) ? sum(all, ({ lag }) => lag ?? 0) : null);

function connectorOf(name, { info, status }, measured) {
  const tasks = status.tasks.map((task) => ({ ...task, live: measured.find((m) => m.task === task.id) }));
  const live = tasks.flatMap((task) => task.live ?? []);
  return {
    ...status.connector, name, tasks, live, type: status.type, config: info.config,
    lag: totalLag(live),
  };
}

export async function poll() {
  try {
    const [session, listed, measured] = await Promise.all(
      ['ui/session', 'connectors?expand=status&expand=info', 'debug/tasks?scope=cluster'].map((route) => get(route, pollPatience)));
    const byConnector = Map.groupBy(measured, (task) => task.connector);
    const connectors = Object.keys(listed).sort().map((name) => connectorOf(name, listed[name], byConnector.get(name) ?? []));
    Object.assign(cluster, { session, connectors: new Map(connectors.map((c) => [c.name, c])), updated: new Date(), error: null });
    sample(connectors);
    summarizeInTurn();
  } catch (error) {
    cluster.error = error;
  }
}

export async function summarize(name) {
  const summary = await get(path`connectors/${name}/dlq`);
  cluster.summaries.set(name, summary);
  return summary;
}

let nextRound = 0;

// A first summary reads a whole topic, so they go one at a time and hold up no poll.
async function summarizeInTurn() {
  if (Date.now() < nextRound) return;
  nextRound = Infinity;
  const names = [...cluster.connectors.values()].filter(hasLetters).map((c) => c.name);
  for (const name of cluster.summaries.keys()) if (!names.includes(name)) cluster.summaries.delete(name);
  for (const name of names) {
    // The connector's own page of dead letters says why one fails.
    await summarize(name).catch(() => cluster.summaries.delete(name));
    redraw();
  }
  nextRound = names.length ? Date.now() + summaryLife : 0;
}

// waiting counts the letters that somebody has yet to deal with.
export function waiting(name) {
  const counts = cluster.summaries.get(name)?.counts;
  return counts ? counts.open + counts.held : null;
}

// condition is a connector's state as an operator means it: RUNNING with a failed task is not.
export function condition({ state, tasks }) {
  if (state !== 'RUNNING') return state;
  const failed = tasks.filter((task) => task.state === 'FAILED').length;
  if (failed) return failed === tasks.length ? 'FAILED' : 'DEGRADED';
  return tasks.some((task) => task.activity === 'retrying') ? 'RETRYING' : state;
}

export const isHalted = (connector) => ['PAUSED', 'STOPPED', 'FAILED'].includes(condition(connector));
