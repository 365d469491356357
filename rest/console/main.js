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

let place, page, loadPage, timer;

const focusPage = () => document.querySelector('main').focus({ preventScroll: true });

function outage({ status, message }) {
  const stale = cluster.updated ? ` What you see is from ${cluster.updated.toLocaleTimeString()}.` : '';
  return notice('bad', status ? 'The worker is not available' : 'Offline', `${visible(message)}${stale} The console keeps trying.`, button('Try now', refresh));
}

function draw() {
  const { session, connectors, error } = cluster;
  const sickness = session?.health.status === 'unhealthy' && session.health.message;
  document.title = `${visible(page.title)} · connectd`;
  patch(document.getElementById('app'),
    button('Skip to the page', focusPage, { class: 'skip' }),
    h('header.top',
      h('a.brand', { href: to.connectors }, h('img', { src: 'icon.svg', alt: '', width: 22, height: 22 }), 'connectd'),
      h('span.muted.wide', location.host, session?.version && ` · ${session.version}`),
      h('div.tools',
        session?.user && h('span.muted.wide', visible(session.user)),
        session && !isAdmin() && badge('read-only', 'info'),
        error ? badge('offline', 'bad') : sickness ? badge('unhealthy', 'warn') : connectors && badge('live', 'good'),
        themeSwitch())),
    h('main', { tabindex: -1 },
      h('div.outage', { role: 'alert' }, error ? outage(error) : sickness && notice('warn', 'The worker is not healthy, so states may be out of date', visible(sickness))),
      h('div.page', { key: place, class: error && 'stale' }, connectors ? page.view() : !error && loading('the cluster'))));
}

// oneAtATime runs work, and once more afterwards if it is asked for meanwhile.
function oneAtATime(work) {
  let asked = 0;
  return async () => {
    if (asked++) return;
    try {
      for (let served = 0; served < asked; draw()) {
        served = asked;
        await work();
      }
    } finally {
      asked = 0;
    }
  };
}

// A page that loads slowly holds up neither the polls nor the next page.
const refresh = oneAtATime(async () => {
  clearTimeout(timer);
  await poll();
  if (!cluster.error) loadPage();
  if (!document.hidden) timer = setTimeout(refresh, page.hurried?.() ? hurriedInterval : pollInterval);
});

function navigate() {
  const route = currentRoute();
  const [first, moved] = [!page, route.place !== place];
  if (moved) {
    [place, page] = [route.place, pages[route.page](route)];
    loadPage = oneAtATime(page.load ?? (() => {}));
  }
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
