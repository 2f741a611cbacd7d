import { onTestFinished } from "vitest";
import type { Model } from "../../src/gateway/model.ts";
import { type ServeOptions, serveModel } from "../../src/server/serve.ts";
import { post, scratchStore } from "./gateway.ts";

/** One step of the papers' loss, which is the cheapest update. */
export const QUICK = { teacher_reply_weight: 0, anchor_weight: 0 };

/** A server for the running test, with short ways to chat and to give feedback. */
export async function learningServer(model: Model, options: ServeOptions = {}, store = scratchStore()) {
  const server = await serveModel(store, model, options);
  onTestFinished(server.close);
  const { url } = server;
  const send = (body: object, headers?: Record<string, string>) => post(`${url}/v1/feedback`, body, { headers });
  async function reply(request: object = {}) {
    const body = { model: "any", messages: [{ role: "user", content: "Hi" }], max_tokens: 6, seed: 1, ...request };
    return (await post(`${url}/v1/chat/completions`, body)).json();
  }
  return {
    ...server,
    store,
    send,
    reply,
    chat: async (request?: object): Promise<string> => (await reply(request)).id,
    give: async (id: string, training?: object) => (await send({ id, feedback: "Say hello.", training })).json(),
    read: async (id: string) => (await fetch(`${url}/v1/feedback/${id}`)).json(),
    init: (lora_id: string, more: object = {}) => post(`${url}/v1/lora/init`, { lora_id, ...more }),
  };
}
