// What a Tinker server does with each request, over a bigram model.
import { addGradient, freshTable, generate, likeliestFirst, logprobsAfter, type Table, takeStep } from "./bigram.ts";

export interface Manner {
  /** Knows only what servers did before the SDK's 0.25, and applies a request each time that it arrives. */
  old?: boolean;
  /** `mean` is SkyRL's on JAX, and `token-mean` divides a request by the total of all its weights. */
  reduction?: "sum" | "mean" | "token-mean";
  /** Where prompt logprobs start. */
  firstRow?: 0 | 1 | "none";
  config?: object;
}

export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, detail: string) {
    super(detail);
    this.status = status;
  }
}

interface Model {
  table: Table;
  sequences: number;
  /** By `seq_id`. */
  futures: string[];
}

export function fakeService({ old = false, reduction = "sum", firstRow = 0, config = {} }: Manner) {
  const checkpoints = new Map<string, Table>();
  const sessions = new Set<string>();
  const models = new Map<string, Model>();
  const samplers = new Map<string, Table>();
  const results = new Map<string, object>();
  let sessionCount = 0;

  function found<Value>(map: Map<string, Value>, key: string) {
    if (!map.has(key)) throw new Refusal(404, `There is no ${key}`);
    return map.get(key)!;
  }
  function sessionOf({ session_id }) {
    if (!sessions.has(session_id)) throw new Refusal(404, "Session not found");
    return session_id;
  }
  function future(result: object) {
    const request_id = String(results.size);
    results.set(request_id, result);
    return { request_id, sample_sequence_ids: ["only"] };
  }
  const inOrder = (work: (model: Model, body) => object) => (body) => {
    const model = found(models, body.model_id);
    const { futures } = model;
    if (!old && futures[body.seq_id - 1]) return { request_id: futures[body.seq_id - 1] };
    if (!old && body.seq_id !== futures.length + 1) throw new Refusal(400, `seq_id ${body.seq_id} is out of order`);
    const made = future(work(model, body));
    futures.push(made.request_id);
    return made;
  };
  function addModel(body, table: Table) {
    const model_id = `${sessionOf(body)}:train:${body.model_seq_id}`;
    if (!models.has(model_id)) models.set(model_id, { table, sequences: 0, futures: [] });
    return future({ model_id, type: body.type });
  }
  function restored({ path, optimizer }) {
    const table = structuredClone(found(checkpoints, path));
    return optimizer ? table : { ...freshTable(), change: table.change };
  }
  const save = (kind: string) =>
    inOrder(({ table }, { model_id, path: name, sampling_session_seq_id, type }) => {
      const path = `tinker://${model_id}/${kind}/${name}`;
      if (name) checkpoints.set(path, structuredClone(table));
      else samplers.set(`snapshot-${sampling_session_seq_id}`, structuredClone(table));
      return name ? { path, type } : { sampling_session_id: `snapshot-${sampling_session_seq_id}`, type };
    });

  const pass = inOrder((model, { forward_input, forward_backward_input }) => {
    const { data } = forward_input ?? forward_backward_input;
    const total = (datums) => datums.flatMap((datum) => datum.loss_fn_inputs.weights.data).reduce((a, b) => a + b);
    let loss = 0;
    const loss_fn_outputs = data.map((datum) => {
      const [{ tokens }] = datum.model_input.chunks;
      const { target_tokens, weights, advantages } = datum.loss_fn_inputs;
      const divisor = reduction === "sum" ? 1 : Math.max(total(reduction === "mean" ? [datum] : data), 1e-9);
      const logprobs = target_tokens.data.map((target: number, cell: number) => {
        const token = tokens[Math.floor((cell * tokens.length) / target_tokens.data.length)];
        const slope = (-weights.data[cell] * (advantages?.data[cell] ?? 1)) / divisor;
        const logprob = logprobsAfter(model.table, token)[target]!;
        if (!forward_input) addGradient(model.table, token, target, slope);
        loss += slope * logprob;
        return logprob;
      });
      return { logprobs: { data: logprobs, dtype: "float32", shape: [logprobs.length] } };
    });
    if (!forward_input) model.sequences += data.length;
    return { loss_fn_output_type: "ArrayRecord", loss_fn_outputs, metrics: { "loss:sum": loss } };
  });

  function asample({ sampling_session_id, prompt, sampling_params, ...asked }) {
    if (old && asked.target_prompt_logprobs) throw new Refusal(422, "Extra inputs are not permitted");
    const table = found(samplers, sampling_session_id);
    const [{ tokens }] = prompt.chunks;
    const rows = tokens.slice(0, -1).map((token: number) => logprobsAfter(table, token));
    const padded = (values: unknown[]) => (firstRow === 0 ? [null, ...values] : values);
    const {
      prompt_logprobs,
      topk_prompt_logprobs: k,
      target_prompt_logprobs: targets,
    } = firstRow === "none" ? {} : asked;
    return future({
      sequences: [generate(table, tokens, sampling_params)],
      prompt_logprobs: prompt_logprobs ? padded(rows.map((row, at) => row[tokens[at + 1]])) : undefined,
      topk_prompt_logprobs: k ? padded(rows.map((row) => likeliestFirst(row).slice(0, k))) : undefined,
      target_prompt_logprobs: targets && {
        ...targets,
        dtype: "float32",
        data: targets.data.map((id, cell) => rows[Math.floor(cell / targets.shape[1])][id] ?? 0),
      },
    });
  }

  const routes = {
    "client/config": () => config,
    get_server_capabilities: () => ({ supported_models: [{ model_name: "toy/bigram", max_context_length: 512 }] }),
    create_session() {
      const session_id = `session${sessionCount++}`;
      sessions.add(session_id);
      return { type: "create_session", session_id };
    },
    session_heartbeat: (body) => ({ type: "session_heartbeat", session_id: sessionOf(body) }),
    create_model: (body) => addModel(body, freshTable()),
    get_info: ({ model_id }) => ({ model_id, model_data: { model_name: "toy/bigram" } }),
    weights_info: () => ({ base_model: "toy/bigram", is_lora: true, lora_rank: 4, train_unembed: false }),
    load_weights(body) {
      if (!old) return addModel(body, restored(body));
      if (!body.model_id) throw new Refusal(422, "model_id is required");
      return inOrder((model) => {
        model.table = restored(body);
        return { type: "load_weights" };
      })(body);
    },
    unload_model: ({ model_id }) => future({ unloaded: models.delete(model_id) }),
    forward: pass,
    forward_backward: pass,
    optim_step: inOrder((model, { adam_params }) => {
      const divisor = reduction === "mean" ? Math.max(model.sequences, 1) : 1;
      model.sequences = 0;
      return { metrics: { grad_norm: takeStep(model.table, adam_params, divisor) } };
    }),
    save_weights: save("weights"),
    save_weights_for_sampler: save("sampler_weights"),
    save_weights_external: save("external_weights"),
    create_sampling_session(body) {
      const sampling_session_id = `${sessionOf(body)}:sample:${body.sampling_session_seq_id}`;
      samplers.set(sampling_session_id, body.model_path ? found(checkpoints, body.model_path) : freshTable());
      return { type: "create_sampling_session", sampling_session_id };
    },
    asample,
    retrieve_future: ({ request_id }) => found(results, request_id),
  };

  return {
    checkpoints,
    models,
    answer(method: string, route: string, body) {
      if (route in routes) return routes[route](body);
      if (route.startsWith("samplers/")) return { sampler_id: route.slice(9), base_model: "toy/bigram" };
      const path = decodeURIComponent(route).replace(/^training_runs\/(.+?)\/checkpoints/, "tinker://$1");
      if (method === "DELETE" && checkpoints.delete(path)) return {};
      throw new Refusal(404, "Not Found");
    },
    /** Only checkpoints survive, and futures are numbered from 0 again. */
    restart() {
      for (const memory of [sessions, models, samplers, results]) memory.clear();
    },
  };
}
