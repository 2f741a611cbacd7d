import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { expect, test } from "vitest";

const ENGINE = new URL("../../src/render/template/chat-template.ts", import.meta.url);
const RENDER = `import { workerData } from "node:worker_threads";
  import { ChatTemplate } from "${ENGINE}";
  new ChatTemplate(workerData).render({});`;

test.each([
  ["'ж' * 10 ** 7", "v | upper"],
  ["'\"' * 10 ** 6", "v | escape | upper"],
  ["'\\x01' * 3 * 10 ** 7", "v | tojson"],
  ["'%c' * 10 ** 7", "strftime_now(v)"],
  ["'0.' * 10 ** 6", "['a'] | map(attribute=v) | list"],
  ["10 ** 4299", "[v | string, v - 1]"],
  ["dict(range(99998) | batch(2))", "dict(v)"],
  ["range(99999)", "v | batch(1) | list"],
  ["range(99999)", "v | map('float') | list"],
])("a template that starts from %s and hoards %s is stopped within 1 GB", async (value, use) => {
  const source = `{% set v = ${value} %}{% set ns = namespace(kept=[]) %}
    {% for _ in range(99999) %}{% set ns.kept = [ns.kept, ${use}] %}{% endfor %}`;
  const entry = new URL(`data:text/javascript,${encodeURIComponent(RENDER)}`);
  const worker = new Worker(entry, { workerData: source, resourceLimits: { maxOldGenerationSizeMb: 1024 } });
  const [error] = await once(worker, "error");
  expect(error.message).toMatch(/takes more than \d+ steps|text grows past/);
});
