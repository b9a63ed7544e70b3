const url = process.env.WRITEGATE_DSN;
const dialect = url.startsWith("mysql:") ? "mysql" : "postgresql";

export default { dialect, schema: `./${dialect}.js`, out: "./drizzle", dbCredentials: { url } };
