// The REST API, which lies one level above the console, behind a proxy's prefix too.

const patience = 100_000; // a live check may take 90 s
export const pollPatience = 8_000;

export class ApiError extends Error {
  // status is 0 when the worker did not answer.
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// path`connectors/${name}` escapes what is put into it.
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given)}` : '';
}

// A URL that holds a login cannot be fetched, and the origin has none.
export const address = (route) => new URL(`../${route}`, location.origin + location.pathname).href;

// An offset is kept as the digits that were sent, since a float holds only 53 bits.
const keepOffsets = (key, value, context) => (key === 'offset' && typeof value === 'number' ? context.source : value);

export async function call(method, route, body, timeout = patience) {
  let response, text;
  try {
    response = await fetch(address(route), {
      method,
      cache: 'no-store',
      signal: AbortSignal.timeout(timeout),
      ...(body && { body: JSON.stringify(body), headers: { 'Content-Type': 'application/json' } }),
    });
    text = await response.text();
  } catch {
    throw new ApiError(0, method === 'GET' ? 'The worker does not answer.' : 'The worker did not answer. The request may still have taken effect.');
  }
  const answer = response.headers.get('Content-Type')?.startsWith('application/json') ? JSON.parse(text, keepOffsets) : null;
  if (!response.ok) throw new ApiError(response.status, answer?.message ?? `The answer was HTTP ${response.status}.`);
  return answer;
}

export const get = (route, timeout) => call('GET', route, null, timeout);
