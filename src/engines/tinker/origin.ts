// How weights come to be in a server's memory.
import { type CallError, UsageError } from "../../trace/errors.ts";
import { PROJECTIONS } from "../embedded/architectures/family.ts";
import type { LoraShape } from "../learner.ts";
import type { Request } from "./connection.ts";
import type { Session } from "./session.ts";

export interface Origin extends Pick<LoraShape, "rank" | "targets"> {
  seed?: number;
  /** Absent for fresh weights. */
  checkpoint?: { path: string; optimizer: boolean };
}

interface Loaded {
  id: string;
  nextSeqId: number;
}

const ATTENTION = /^[qkvo]_proj$/;

export function unloadRequest(id: string): Request {
  return { route: "unload_model", body: { type: "unload_model", model_id: id } };
}

/** The output layer is left alone, as it is by the embedded engine and by most servers that load adapters. */
function loraConfig({ rank, seed, targets = PROJECTIONS }: Origin): object {
  const attention = targets.some((name) => ATTENTION.test(name));
  const mlp = targets.some((name) => !ATTENTION.test(name));
  const trained = PROJECTIONS.filter((name) => (ATTENTION.test(name) ? attention : mlp));
  if (String(trained.toSorted()) !== String([...new Set(targets)].sort()) || trained.length === 0) {
    throw new UsageError(
      `A Tinker server trains all four attention projections, all three of the MLP, or both, and not ${targets.join(", ")}.`,
    );
  }
  return { rank, seed, train_attn: attention, train_mlp: mlp, train_unembed: false };
}

export async function loadModel(session: Session, baseModel: string, origin: Origin): Promise<Loaded> {
  const lora_config = loraConfig(origin);
  const place = { session_id: session.id, model_seq_id: session.counts.models++ };
  const run = async (route: string, fields: object): Promise<string | undefined> => {
    const future = await session.submit({ route, body: { type: route, ...fields } });
    return session.result(future, { json: ({ model_id }: { model_id?: string }) => model_id });
  };

  const { checkpoint } = origin;
  if (checkpoint && !session.connection.isSkyrl) {
    try {
      const id = await run("load_weights", { ...place, ...checkpoint });
      return { id: id ?? `${place.session_id}:train:${place.model_seq_id}`, nextSeqId: 1 };
    } catch (error) {
      // Servers that follow an earlier SDK load only into a model that exists.
      if (![400, 422].includes((error as CallError).status)) throw error;
    }
  }

  const id = (await run("create_model", { ...place, base_model: baseModel, lora_config }))!;
  if (!checkpoint) return { id, nextSeqId: 1 };
  try {
    await run("load_weights", { model_id: id, seq_id: 1, ...checkpoint });
    return { id, nextSeqId: 2 };
  } catch (error) {
    await session.connection.courtesy(unloadRequest(id));
    throw error;
  }
}
