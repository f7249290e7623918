// Usage: URL KEY FILE. Uploads the file twice.

import { readFileSync } from "node:fs";

const [url, key, path] = process.argv.slice(2);
for (const _ of [1, 2]) {
  const body = new FormData();
  body.append("file", new Blob([readFileSync(path)]));
  const headers = { Authorization: `Bearer ${key}` };
  console.log(await (await fetch(url, { method: "POST", body, headers })).text());
}
