// Every page has an address in the URL's fragment, so it can be shared.

import { path, query } from './api.js';

export const to = {
  connectors: '#/',
  create: '#/new',
  connector: (name) => path`#/connectors/${name}`,
  config: (name) => path`#/connectors/${name}/config`,
  letters: (name, filter = {}) => path`#/connectors/${name}/dlq` + query(filter),
  letter: (name, id) => path`#/connectors/${name}/dlq/${id}`,
};

const patterns = {
  connectors: /^\/?$/,
  create: /^\/new$/,
  connector: /^\/connectors\/([^/]+)$/,
  config: /^\/connectors\/([^/]+)\/config$/,
  letters: /^\/connectors\/([^/]+)\/dlq$/,
  letter: /^\/connectors\/([^/]+)\/dlq\/([^/]+)$/,
};

// place is the address without its filter.
export function currentRoute() {
  const [place, search] = location.hash.slice(1).split('?');
  const page = Object.keys(patterns).find((name) => patterns[name].test(place));
  try {
    const [name, id] = patterns[page].exec(place).slice(1).map(decodeURIComponent);
    return { page, place, name, id, filter: Object.fromEntries(new URLSearchParams(search)) };
  } catch {
    return { page: 'missing', place };
  }
}
