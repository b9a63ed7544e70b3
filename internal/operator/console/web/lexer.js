// Splits SQL into tokens for colouring. Calling live SQL a comment or a string would mislead an
// approver, so wherever the server's version or settings could change the reading, the rest of the
// text is one plain token.
const keywords = new Set(`add all alter analyze and any as asc begin between by call cascade case check column commit
  concurrently conflict constraint copy create cross data database default delete desc distinct do drop duplicate else end
  except execute exists explain extension false fetch for foreign from full function grant group having if ignore ilike in
  index infile inner insert intersect interval into is join key left like limit load local lock matched merge not nothing
  null offset on only or order outer prepare primary procedure references reindex rename replace restrict returning revoke
  right role rollback savepoint schema select sequence set show table then to trigger true truncate union unique update
  user using vacuum values view when where with`.split(/\s+/));

const word = /[A-Za-z_\u0080-\uffff][\w$\u0080-\uffff]*/y;
const number = /\d+(?:\.\d+)?(?![\w$\u0080-\uffff])/y;

// A rule is a type, a pattern for the token's start and, if that is not all of it, a function that
// finds its end or gives -1. The first rule that matches wins.
const rules = {
  postgres: [
    ['comment', /--[^\r\n]*/y],
    ['comment', /\/\*/y, nestedCommentEnd],
    ['string', /[eE]'/y, (sql, from) => quoteEnd(sql, from, "'", true)],
    ['string', /'/y, agreedQuoteEnd],
    ['name', /"/y, (sql, from) => quoteEnd(sql, from, '"', false)],
    // A dollar-quoted text is usually code that will run.
    ['plain', /\$(?:[A-Za-z_\u0080-\uffff][\w\u0080-\uffff]*)?\$/y, closedBy],
    ['parameter', /\$\d+(?![\w$\u0080-\uffff])/y],
    ['word', word],
    ['number', number],
    ['unsure', /[\d$]/y],
  ],
  mysql: [
    // A lone CR does not end a comment here, and a NUL does.
    ['comment', /(?:#|--(?=[ \t\n]|\r\n))[^\r\n\0]*(?=\r?\n|$)/y],
    // Executable comments and hints, dollar quotes, [names] and quotes after @ depend on the server.
    ['unsure', /#|--[^!-~]|\/\*[A-Za-z]?[!+]|[$[\\]/y],
    ['comment', /\/\*/y, flatCommentEnd],
    ['string', /'/y, agreedQuoteEnd],
    ['name', /"/y, agreedQuoteEnd],
    ['name', /`/y, (sql, from) => quoteEnd(sql, from, '`', false)],
    ['parameter', /\?/y],
    ['word', word],
    ['number', number],
  ],
};

function quoteEnd(sql, from, quote, backslashes) {
  for (let at = from; at < sql.length; at++) {
    if (backslashes && sql[at] === '\\') at++;
    else if (sql[at] === quote && sql[++at] !== quote) return at;
  }
  return -1;
}

// Whether a backslash escapes depends on sql_mode, or in PostgreSQL on the string that this continues.
function agreedQuoteEnd(sql, from, quote) {
  const end = quoteEnd(sql, from, quote, false);
  return end === quoteEnd(sql, from, quote, true) ? end : -1;
}

function closedBy(sql, from, closer) {
  const at = sql.indexOf(closer, from);
  return at < 0 ? -1 : at + closer.length;
}

function flatCommentEnd(sql, from) {
  const end = closedBy(sql, from, '*/');
  return end < 0 || sql.slice(from, end).includes('/*') ? -1 : end;
}

function nestedCommentEnd(sql, from) {
  const marker = /\/\*|\*\//g;
  marker.lastIndex = from;
  for (let depth = 1, match; (match = marker.exec(sql));) {
    depth += match[0] === '/*' ? 1 : -1;
    if (depth === 0) return marker.lastIndex;
  }
  return -1;
}

function tokenAt(sql, at, dialect) {
  for (const [type, start, findEnd] of rules[dialect]) {
    start.lastIndex = at;
    const match = start.exec(sql);
    if (!match) continue;
    const end = findEnd ? findEnd(sql, start.lastIndex, match[0]) : start.lastIndex;
    if (type === 'unsure' || end < 0) return { type: 'plain', end: sql.length };
    if (type === 'word') return { type: keywords.has(match[0].toLowerCase()) ? 'keyword' : 'plain', end };
    return { type, end };
  }
  return { type: 'plain', end: at + 1 };
}

// tokens yields {type, text}. The texts add up to sql.
export function* tokens(sql, dialect) {
  for (let at = 0; at < sql.length;) {
    const { type, end } = rules[dialect] ? tokenAt(sql, at, dialect) : { type: 'plain', end: sql.length };
    yield { type, text: sql.slice(at, end) };
    at = end;
  }
}

// verb is the first word that is not in a comment.
export function verb(sql, dialect) {
  for (const { type, text } of tokens(sql, dialect)) {
    if (type !== 'comment' && text.trim()) return /^[A-Za-z]{1,20}$/.test(text) ? text.toUpperCase() : 'other';
  }
  return 'other';
}
