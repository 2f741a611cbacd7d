// The models of a run: its own, and those that agents and the judge name. Each is opened once.
import { type Model, openModel } from "../gateway/model.ts";
import type { ModelChoice } from "../gateway/model-choice.ts";
import { requireVersion } from "../store/adapters.ts";
import { holdVersion, type Release } from "../store/locks.ts";
import type { Store } from "../store/store.ts";
import { UsageError } from "../trace/errors.ts";
import type { Version } from "../trace/trace.ts";
import type { Speaker } from "./env.ts";
import type { Prices } from "./spend.ts";

export interface Weights {
  model: Model;
  version: Version | undefined;
  prices: Prices | undefined;
}

export interface RunModel extends Omit<ModelChoice, "model"> {
  /** A hub id, a folder or a relay's model; or a model that is open already, and is left open. */
  model?: string | Model;
  /** `NAME` or `NAME@VERSION`. The base model by default. */
  adapter?: string;
  /** For calls whose cost the provider does not report. */
  prices?: Prices;
}

export interface Models {
  /** `usualAdapter` serves a speaker that names no model or adapter of its own. */
  weightsFor(speaker: Speaker, usualAdapter?: string): Promise<Weights>;
  close(): Promise<void>;
}

export function runModels(store: Store, run: RunModel): Models {
  const opened = new Map<string, Promise<Model>>();
  const held = new Map<string, { version: Version; release: Release }>();

  function modelFor(own: ModelChoice): Model | Promise<Model> {
    const inherited = inherit(own);
    const { model, engine, urls, apiKey, variables, template, bridge, routing, samplingMasks } = inherited;
    if (typeof model === "object") {
      if (model.kind === "relay") return model;
      // An open model has one template, so an agent with another needs the model opened again.
      if (own.template !== undefined) return modelFor({ variables, bridge, ...own, model: model.name });
      return { ...model, variables: own.variables ?? model.variables, bridge: own.bridge ?? model.bridge };
    }
    const { device, learner, learnerUrl, sharedDir, sharedAs } = inherited;
    const places = { engine, urls, apiKey, device, learner, learnerUrl, sharedDir, sharedAs };
    const choice = { ...places, model, variables, template, bridge, routing, samplingMasks };
    const key = JSON.stringify(choice);
    const { onDownload, onNotice } = run;
    if (!opened.has(key)) opened.set(key, openModel({ ...choice, onDownload, onNotice }));
    return opened.get(key)!;
  }

  function inherit(own: ModelChoice): RunModel {
    if (own.engine) return own;
    // The run's key and shared folder are for the run's servers, and its template, prices and learner for its model.
    const { apiKey, sharedDir, sharedAs } = own.urls ? own : run;
    const servers = { engine: run.engine, urls: run.urls, apiKey, sharedDir, sharedAs };
    const device = run.learner ? undefined : run.device;
    return own.model ? { ...servers, device, ...own } : { ...run, ...servers, ...own };
  }

  /** A name means one version for the whole run, and no process may prune that meanwhile. */
  function heldVersion(model: Model, adapter: string): Version {
    const key = JSON.stringify([model.name, adapter]);
    if (model.kind === "relay" || !model.sampler.supports.has("versions")) {
      throw new UsageError(`This engine cannot serve the adapter "${adapter}".`);
    }
    if (!held.has(key)) {
      const version = requireVersion(store, adapter, model.name);
      held.set(key, { version, release: holdVersion(store, version) });
    }
    return held.get(key)!.version;
  }

  return {
    async weightsFor(speaker, usualAdapter) {
      const model = await modelFor(speaker);
      const adapter = speaker.adapter ?? (speaker.model || speaker.engine ? undefined : usualAdapter);
      const version = adapter === undefined ? undefined : heldVersion(model, adapter);
      return { model, version, prices: inherit(speaker).prices };
    },
    async close() {
      for (const { release } of held.values()) release();
      for (const result of await Promise.allSettled(opened.values())) {
        if (result.status === "fulfilled") await result.value.close();
      }
    },
  };
}
