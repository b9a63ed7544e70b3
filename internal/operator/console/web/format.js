// Numbers, sizes and times for people.
import { h } from './dom.js';

export const plural = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

export function size(bytes) {
  const units = ['bytes', 'kB', 'MB', 'GB', 'TB'];
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), units.length - 1);
  return `${(bytes / 1000 ** power).toLocaleString('en', { maximumFractionDigits: 1 })} ${units[power]}`;
}

export const elapsed = (ms) => (ms < 1000 ? `${ms.toFixed(1)} ms` : `${(ms / 1000).toFixed(1)} s`);

// A moment always has its day, since a page may stay open past midnight.
export function moment(time) {
  const date = new Date(time);
  const day = { month: 'short', day: 'numeric', year: date.getFullYear() === new Date().getFullYear() ? undefined : 'numeric' };
  const text = date.toLocaleString('en', { ...day, hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' });
  return h('time', { datetime: time, title: time }, text);
}

// excerpt is for lists, where the whole text is one click away. A count comes first, where no cut hides it.
export function excerpt(entry) {
  const batch = entry.statements?.length > 1 ? `[${plural(entry.statements.length, 'statement')}] ` : '';
  const title = batch && (entry.summary?.title ?? `${entry.tool} ${entry.tables?.join(', ') ?? ''}`.trim());
  const sql = title || (entry.statements?.[0]?.sql ?? entry.purpose ?? '');
  return batch + sql.slice(0, 200).replace(/[ \t\r\n]+/g, ' ') + (sql.length > 200 ? '…' : '');
}

// Deadlines are the proxy's, so clocks follow its time and not the browser's.
let skew = 0;

export function setProxyTime(time) {
  skew = Date.parse(time) - Date.now();
}

export const proxyNow = () => Date.now() + skew;

function tick(element) {
  const ahead = (Date.parse(element.dateTime) - proxyNow()) / 1000;
  const down = element.classList.contains('countdown');
  const seconds = Math.max(0, Math.round(down ? ahead : -ahead));
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  element.textContent = hours ? `${hours} h ${minutes} min` : `${minutes}:${String(seconds % 60).padStart(2, '0')}`;
  element.classList.toggle('soon', down && seconds <= 30);
  return element;
}

export const countdown = (time) => tick(h('time.clock.countdown', { datetime: time }));
export const age = (time) => tick(h('time.clock', { datetime: time }));

setInterval(() => document.querySelectorAll('time.clock').forEach(tick), 1000);
