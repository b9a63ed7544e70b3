// The control API: calls, the login and the event stream.
const keyName = 'writegate-key';
// A page keeps the key that it started with, so that it cannot act under a login that another tab has made since.
let key = localStorage.getItem(keyName);
const headers = () => ({ 'X-Writegate-Key': key ?? '' });

// login fires 'ended' when the proxy no longer accepts this page's login, or another tab has ended or replaced it.
export const login = new EventTarget();
addEventListener('storage', () => localStorage.getItem(keyName) !== key && login.dispatchEvent(new Event('ended')));

// A call that brings no signal of its own is given up after so many seconds.
const patience = 30;

async function send(method, path, body, signal = AbortSignal.timeout(patience * 1000)) {
  let response;
  try {
    response = await fetch(`api/${path}`, { method, headers: headers(), body: body && JSON.stringify(body), signal });
  } catch (error) {
    throw new Error(error.name === 'TimeoutError'
      ? `The proxy did not answer in ${patience} seconds. It may still act on what you sent.` : 'The proxy did not answer.');
  }
  if (response.ok) return response;
  if (response.status === 401 && path !== 'login') login.dispatchEvent(new Event('ended'));
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `The proxy answered ${response.status}.`), { status: response.status });
}

// call('POST', ['requests', id, 'approve'], {}) gives the answer, or throws an error fit to show.
export async function call(method, segments, body) {
  const response = await send(method, `v1/${segments.map(encodeURIComponent).join('/')}`, body);
  return response.status === 204 ? null : response.json();
}

/**
 * Gives entries of the log, newest first. `next` is the filter "before" of the next page, if there is one.
 * @param {URLSearchParams} query
 * @returns {Promise<{entries: object[], next: string | null}>}
 */
export async function entryPage(query, signal) {
  const response = await send('GET', `v1/activity?${query}`, undefined, signal);
  return { entries: (await response.json()).reverse(), next: response.headers.get('Next-Cursor') };
}

/** @param {{table?: string, key?: string}} [row] Narrows the answer to one row. */
export async function changedRows(id, row, signal) {
  return (await send('GET', `v1/requests/${encodeURIComponent(id)}/rows?${new URLSearchParams(row)}`, undefined, signal)).json();
}

/**
 * Asks the proxy what to colour at the start of each text.
 * @param {string[]} texts
 * @param {string} dialect
 * @returns {Promise<{type: string, start: number, end: number}[][]>}
 */
export async function spansOf(texts, dialect) {
  return (await send('POST', 'spans', { dialect, texts })).json();
}

/**
 * Asks the proxy for the first word of each text that is not in a comment.
 * @param {string[]} texts
 * @param {string} dialect
 * @returns {Promise<string[]>}
 */
export async function verbsOf(texts, dialect) {
  return (await send('POST', 'verbs', { dialect, texts })).json();
}

async function begin(path, proof) {
  ({ key } = await (await send('POST', path, proof)).json());
  localStorage.setItem(keyName, key);
}

export const logIn = (token) => begin('login', { token });

/** @returns {Promise<string>} The identity provider's issuer, or '' if there is none. */
export const provider = async () => (await (await send('GET', 'oidc')).json()).issuer;

/** @returns {Promise<{url: string, verifier: string}>} */
export const startSignIn = async () => (await send('POST', 'oidc/start')).json();

/** @param {{code: string, state: string, verifier: string}} answer */
export const finishSignIn = (answer) => begin('oidc/finish', answer);

export async function logOut() {
  await send('POST', 'logout');
  localStorage.removeItem(keyName);
}

// The proxy sends a heartbeat every 5 seconds.
const silenceLimit = 12_000;

// events calls handle(name, data) for each event, and ends when the stream does or falls silent.
// EventSource cannot send the login's key, so this reads the stream itself.
export async function events(signal, handle) {
  const closer = new AbortController();
  const watchSilence = () => setTimeout(() => closer.abort(), silenceLimit);
  let silence = watchSilence();
  try {
    const response = await send('GET', 'v1/events', undefined, AbortSignal.any([signal, closer.signal]));
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let name = '';
    let partial = '';
    for (let chunk; !(chunk = await reader.read()).done;) {
      clearTimeout(silence);
      const lines = chunk.value.split('\n');
      lines[0] = partial + lines[0];
      partial = lines.pop();
      for (const line of lines) {
        if (line.startsWith('event:')) name = line.slice('event:'.length).trim();
        if (line.startsWith('data:')) handle(name, JSON.parse(line.slice('data:'.length)));
      }
      silence = watchSilence();
    }
  } finally {
    clearTimeout(silence);
    closer.abort();
  }
}
