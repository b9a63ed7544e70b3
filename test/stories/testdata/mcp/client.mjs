// An agent on the TypeScript SDK, at its default timeouts. It prints each result as a line of JSON.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "story", version: "1" });
await client.connect(
  new StdioClientTransport({ command: "writegate", args: ["mcp"], env: { WRITEGATE_DSN: process.env.WRITEGATE_DSN } }),
);

async function call(name, args) {
  const result = await client.callTool({ name, arguments: args });
  const text = result.content[0].text;
  console.log(JSON.stringify({ name, text, failed: result.isError === true }));
  return text;
}

const { tools } = await client.listTools();
console.log(JSON.stringify({ name: "tools", text: tools.map((tool) => tool.name).sort().join(" ") }));
await call("read", { sql: "SELECT name FROM customers WHERE id = 5" });

const id = (await call("request_access", { purpose: "Leave a note" })).match(/id: (\w+)/)[1];
while ((await call("wait", { id })).includes("status: pending"));

const write = { sql: "INSERT INTO notes (body) VALUES ('from node')", purpose: "Leave a note" };
while ((await call("write", write)).includes("still waiting"));
await client.close();
