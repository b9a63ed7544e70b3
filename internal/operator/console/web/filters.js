// The activity view's filters. They live in the page's address, so a reload, a link and Back all keep them.
import { byId } from './dom.js';

const fields = () => [...byId('filters').elements].filter((field) => field.name);

/**
 * Reads the form.
 * @returns {URLSearchParams}
 */
export function chosen() {
  const choices = new URLSearchParams();
  for (const field of fields()) {
    const value = field.type === 'checkbox' ? field.checked && 'true' : field.value.trim();
    if (value) choices.set(field.name, value);
  }
  return choices;
}

/**
 * Fills in the form. A list gains an option that it lacks, so that no filter is dropped in silence.
 * @param {URLSearchParams} choices
 */
export function choose(choices) {
  for (const field of fields()) {
    const value = choices.get(field.name) ?? '';
    if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value || 'any', value));
    if (field.type === 'checkbox') field.checked = value === 'true';
    else field.value = value;
  }
}

/** @param {URLSearchParams | Record<string, string>} choices */
export const addressOf = (choices) => `#/activity/${new URLSearchParams(choices)}`;

/**
 * Gives the API's query. A date with no time begins at local midnight, and a time with no date is today's.
 * @param {URLSearchParams} choices
 */
export function queryOf(choices) {
  const query = new URLSearchParams(choices);
  for (const name of ['since', 'until']) {
    const [date, time] = [choices.get(name), choices.get(`${name}_time`)];
    query.delete(`${name}_time`);
    if (!date && !time) continue;
    const at = date ? new Date(`${date}T00:00`) : new Date();
    at.setHours(...(time || '0:0').split(':').slice(0, 2).map(Number), 0, 0);
    if (Number.isNaN(at.getTime())) throw new Error(`“${[date, time].join(' ').trim()}” is not a date and time.`);
    query.set(name, at.toISOString());
  }
  return query;
}
