// The shell: it keeps one page open, polls for it, and draws it.
//
// A page is {title, view(), load?(), hurried?()}. load runs at each poll, and
// keeps its own errors. hurried asks for faster polls.

import { cluster, isAdmin, poll } from './cluster.js';
import { h, patch } from './dom.js';
import { visible } from './format.js';
import { configPage, createPage } from './page-config.js';
import { connectorPage } from './page-connector.js';
import { connectorsPage } from './page-connectors.js';
import { letterPage } from './page-letter.js';
import { lettersPage } from './page-letters.js';
import { currentRoute, to } from './routes.js';
import { screen } from './screen.js';
import { themeSwitch } from './theme.js';
import { badge, button, empty, loading, notice } from './widgets.js';

const pollInterval = 2000;
const hurriedInterval = 500;

const pages = {
  connectors: connectorsPage, create: createPage, connector: connectorPage, config: configPage, letters: lettersPage, letter: letterPage,
  missing: () => ({ title: 'Not found', view: () => empty('There is no such page', h('a', { href: to.connectors }, 'See all connectors')) }),
};

let place, page, timer, polling, pollAgain;

const focusPage = () => document.querySelector('main').focus({ preventScroll: true });

function outage({ status, message }) {
  const stale = cluster.updated ? ` What you see is from ${cluster.updated.toLocaleTimeString()}.` : '';
  return notice('bad', status ? 'The worker refuses to answer' : 'Offline', `${visible(message)}${stale} The console keeps trying.`, button('Try now', refresh));
}

function draw() {
  const { session, connectors, error } = cluster;
  document.title = `${visible(page.title)} · connectd`;
  patch(document.getElementById('app'),
    button('Skip to the page', focusPage, { class: 'skip' }),
    h('header.top',
      h('a.brand', { href: to.connectors }, h('img', { src: 'icon.svg', alt: '', width: 22, height: 22 }), 'connectd'),
      h('span.muted.wide', location.host, session?.version && ` · ${session.version}`),
      h('div.tools',
        session?.user && h('span.muted', visible(session.user)),
        session && !isAdmin() && badge('read-only', 'info'),
        error ? badge('offline', 'bad') : connectors && badge('live', 'good'),
        themeSwitch())),
    h('main', { tabindex: -1 },
      h('div.outage', { role: 'alert' }, error && outage(error)),
      h('div.page', { key: place, class: error && 'stale' }, connectors ? page.view() : !error && loading('the cluster'))));
}

async function refresh() {
  pollAgain = polling;
  if (polling) return;
  polling = true;
  clearTimeout(timer);
  try {
    await poll();
    draw();
    if (!cluster.error) await page.load?.();
    draw();
  } finally {
    polling = false;
    if (pollAgain || !document.hidden) timer = setTimeout(refresh, pollAgain ? 0 : page.hurried?.() ? hurriedInterval : pollInterval);
  }
}

function navigate() {
  const route = currentRoute();
  const [first, moved] = [!page, route.place !== place];
  if (moved) [place, page] = [route.place, pages[route.page](route)];
  draw();
  if (moved && !first) {
    scrollTo(0, 0);
    focusPage();
  }
  refresh();
}

screen.addEventListener('redraw', draw);
screen.addEventListener('refresh', refresh);
document.addEventListener('visibilitychange', refresh);
addEventListener('hashchange', navigate);
navigate();
