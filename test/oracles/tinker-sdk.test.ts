// We and the official SDK each do the same things to a server of our own, and the SDK reads both sets of requests.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { backwardPass, forwardPass, layOut, scatter } from "../../src/engines/tinker/datums.ts";
import { RemoteModel } from "../../src/engines/tinker/remote-model.ts";
import { SamplingSession } from "../../src/engines/tinker/sampling-session.ts";
import { Server } from "../../src/engines/tinker/server.ts";
import { ADAM, queryFrom } from "../engines/learner-contract.ts";
import { fakeTinker } from "../engines/tinker/fake-tinker.ts";
import type { Seen } from "../engines/tinker/faulty-server.ts";
import { pythonEnv, pythonIn } from "../support/python.ts";

const COMPARED = /^(create_|forward|optim_step|save_weights|load_weights|asample)/;

/** Not `askOracle`, which would stop the server in this process from answering. */
async function askSdk(release: string, input: object) {
  const PYTHONPATH = fileURLToPath(new URL(`../../.cache/tinker-sdk/${release}`, import.meta.url));
  const env = { ...pythonEnv, PYTHONPATH, TINKER_TELEMETRY: "0" };
  const script = fileURLToPath(new URL("tinker-sdk.py", import.meta.url));
  const running = promisify(execFile)(pythonIn(".venv-skyrl"), [script], { env });
  onTestFinished(() => void running.child.kill());
  running.child.stdin!.end(JSON.stringify(input));
  return JSON.parse((await running).stdout);
}

async function act(url: string) {
  const server = await Server.connect({ url, model: "toy/bigram" });
  onTestFinished(() => server.close());
  const shape = { rank: 4, seed: 1 };
  const model = await RemoteModel.open(server, shape);
  const query = queryFrom([5, 6, 7, 8], 2);
  const wide = queryFrom([9, 6, 7], 2, { targets: Uint32Array.of(7, 99) });
  const forward = await model.forward(forwardPass(layOut([query, wide]).sheets));
  const gradients = scatter(layOut([query]), [Float32Array.of(-0.5, 0.25)]);
  for (const reduction of ["sum", "mean"] as const) await model.step([backwardPass(gradients, reduction)], ADAM);

  const path = await model.save("save_weights");
  const model_path = await model.save("save_weights_for_sampler");
  const sampler = await SamplingSession.open(await server.session(), { model_path });
  const sampling_params = { max_tokens: 4, temperature: 0.5, top_k: 30, top_p: 0.9, seed: 7, stop: [2, 3] };
  const prompt = Uint32Array.of(5, 6, 7);
  const sample = await sampler.sample(prompt, { sampling_params, prompt_logprobs: true, topk_prompt_logprobs: 2 });
  await (await model.snapshot()).sample(prompt, { sampling_params });
  const resumed = await RemoteModel.open(server, { rank: 4, checkpoint: { path, optimizer: true } });
  await resumed.save("save_weights");

  const close = (values: Float32Array) => [...values].map((value) => expect.closeTo(value, 6));
  return {
    forward: forward.logprobs.map(close),
    tokens: [...sample.tokens],
    logprobs: close(sample.logprobs),
    promptLogprobs: close(sample.promptLogprobs.subarray(1)),
    top: close(sample.top!.logprobs)
      .map((logprob, at) => [sample.top!.ids[at], logprob])
      .slice(2),
  };
}

test.each([
  ["protobuf", "0.43.0"],
  ["JSON", "0.24.1"],
])("in %s, our requests and what we read from the results are those of the SDK %s", async (encoding, release) => {
  const [ours, theirs] = await Promise.all([0, 1].map(() => fakeTinker({ old: encoding === "JSON" })));
  onTestFinished(ours!.close);
  onTestFinished(theirs!.close);
  expect(await askSdk(release, { url: theirs!.url })).toEqual(await act(ours!.url));

  const [sent, expected] = [ours!, theirs!].map(({ seen }) =>
    seen.filter(({ route, status }) => COMPARED.test(route) && status === 200),
  ) as [Seen[], Seen[]];
  const requests = [...sent, ...expected].map(({ route, headers, body }) => ({
    route,
    isProtobuf: headers["content-type"] === "application/x-protobuf",
    body: body.toString("base64"),
  }));
  expect(requests.filter(({ isProtobuf }) => isProtobuf)).toHaveLength(encoding === "JSON" ? 0 : 6);
  expect(sent.map(({ route }) => route)).toEqual(expected.map(({ route }) => route));
  const messages = await askSdk(release, { requests });
  // We always name the newest release.
  messages[sent.length].sdk_version = "0.43.0";
  expect(messages.slice(0, sent.length)).toEqual(messages.slice(sent.length));
});
