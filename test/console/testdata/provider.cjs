// An OpenID provider on loopback, for tests. Usage: node provider.cjs PORT REDIRECT_URI
// Anyone can sign in, with any password. A login of "ann+dba" is ann@example.com, in the group dba.
const { createServer } = require('node:http');
const { pathToFileURL } = require('node:url');

const [port, redirect] = process.argv.slice(2);

const account = (_, login) => ({
  accountId: login,
  claims() {
    const [name, ...groups] = login.split('+');
    return { sub: login, email: `${name}@example.com`, email_verified: true, groups };
  },
});

import(pathToFileURL(require.resolve('oidc-provider'))).then(({ default: Provider }) => {
  const provider = new Provider(`http://127.0.0.1:${port}`, {
    clients: [{ client_id: 'writegate', client_secret: 'secret-for-tests', redirect_uris: [redirect] }],
    claims: { openid: ['sub'], email: ['email', 'email_verified'], groups: ['groups'] },
    pkce: { required: () => true },
    findAccount: account,
  });
  // Its login pages would load a font from the internet.
  provider.use(async (context, next) => {
    await next();
    if (typeof context.body === 'string') context.body = context.body.replace(/@import url\(.*?\);/, '');
  });
  createServer(provider.callback()).listen(port, '127.0.0.1');
});
