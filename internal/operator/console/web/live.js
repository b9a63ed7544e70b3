// The proxy's state, kept current from the event stream, which is reopened whenever it breaks.
import { events } from './api.js';
import { setProxyTime } from './format.js';

// fresh says that the rest is current. pending lists the ids of cards, oldest first.
export const state = { fresh: false, connections: [], sessions: [], pending: [] };

const bus = new EventTarget();

// on listens for 'card', which carries one, or for a change to the field of state with that name.
export const on = (name, listener) => bus.addEventListener(name, (event) => listener(event.detail));

function update(name, detail) {
  if (name in state) state[name] = detail;
  bus.dispatchEvent(new CustomEvent(name, { detail }));
}

function handle(name, data) {
  if (name === 'heartbeat') setProxyTime(data.time);
  else update(name, data);
  if (name === 'pending' && !state.fresh) update('fresh', true);
}

// A browser opens six connections to a host at most, and every link to a card opens another tab.
// So of the hidden tabs only one streams, which is enough to keep a count in a title.
let mayStreamHidden = !navigator.locks;
let stream = new AbortController();
let wake = () => {};

const wanted = () => !document.hidden || mayStreamHidden;

export async function follow() {
  navigator.locks?.request('hidden-stream', () => {
    mayStreamHidden = true;
    wake();
    return new Promise(() => {});
  });
  document.addEventListener('visibilitychange', () => (wanted() ? wake() : stream.abort()));
  for (;;) {
    if (wanted()) {
      stream = new AbortController();
      await events(stream.signal, handle).catch((error) => console.debug('event stream:', error));
      update('fresh', false);
    }
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, 1000);
    });
  }
}
