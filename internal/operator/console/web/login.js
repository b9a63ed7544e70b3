// Lets an operator in, by a token or through the identity provider. The tabs of a browser share one login, but a tab
// that was one operator's becomes another's only when someone says so.
import { call, finishSignIn, logIn, provider, startSignIn } from './api.js';
import { byId, fill } from './dom.js';

// These are kept in the storage of this tab alone.
const ownerName = 'writegate-operator';
const signInName = 'writegate-sign-in';

const complain = (error) => fill(byId('login-error'), error.message);

/** @returns {Promise<import('./rights.js').Operator>} */
const whoAmI = () => call('GET', ['operator']);

async function leaveForProvider() {
  const { url, verifier } = await startSignIn();
  sessionStorage.setItem(signInName, JSON.stringify({ verifier, hash: location.hash }));
  location.assign(url);
}

// returnFromProvider reports whether the identity provider has just sent the operator back, and finishes the sign-in.
async function returnFromProvider() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has('code') && !answer.has('error')) return false;
  const begun = JSON.parse(sessionStorage.getItem(signInName));
  sessionStorage.removeItem(signInName);
  history.replaceState(null, '', location.pathname + (begun?.hash ?? ''));
  if (!begun) throw new Error('This sign-in was not started in this tab. Start again.');
  if (answer.has('error')) throw new Error(`The identity provider refused: ${answer.get('error_description') ?? answer.get('error')}`);
  await finishSignIn({ code: answer.get('code'), state: answer.get('state'), verifier: begun.verifier });
  return true;
}

function showForm() {
  byId('login').hidden = false;
  byId('token').focus();
  provider().then((issuer) => {
    byId('sign-in').hidden = !issuer;
    if (issuer) fill(byId('sign-in'), `Sign in with ${new URL(issuer).host}`);
  }, complain);
}

/** @param {(operator: import('./rights.js').Operator) => void} start Is called once, with the tab's operator. */
export async function admit(start) {
  const enter = (operator) => {
    sessionStorage.setItem(ownerName, operator.name);
    start(operator);
  };
  byId('sign-in').onclick = () => leaveForProvider().catch(complain);
  byId('login').onsubmit = (event) => {
    event.preventDefault();
    logIn(byId('token').value).then(whoAmI).then(enter).catch(complain);
  };

  let operator;
  try {
    if (await returnFromProvider()) sessionStorage.removeItem(ownerName);
    operator = await whoAmI().catch((error) => (error.status === 401 ? null : Promise.reject(error)));
  } catch (error) {
    complain(error);
  }
  const owner = sessionStorage.getItem(ownerName) ?? operator?.name;
  if (operator && operator.name === owner) {
    enter(operator);
    return;
  }
  if (operator) {
    complain({ message: `The login of ${owner} has ended, because ${operator.name} has logged in to this browser.` });
    Object.assign(fill(byId('take-over'), `Go on as ${operator.name}`), { hidden: false, onclick: () => enter(operator) });
  }
  showForm();
}
