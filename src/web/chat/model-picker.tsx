import type { VNode } from "preact";
import type { AdapterHistory } from "../../server/dashboard/adapter-routes.ts";
import type { ServerState } from "../../server/dashboard/dashboard.ts";
import type { Adapter } from "../../store/adapters.ts";
import { apiPath, useApi } from "../lib/api.ts";
import { lastPart } from "../lib/format.ts";
import { setQuery } from "../lib/router.ts";
import { Select } from "../ui/inputs.tsx";

function choose(model: string): void {
  setQuery({ model });
}

export function ModelPicker({ state, model }: { state: ServerState; model: string }): VNode {
  if (state.models.length === 0) {
    return (
      <label class="select">
        <span>Model</span>
        <input
          placeholder="As the provider names it"
          value={model}
          onInput={(event) => choose(event.currentTarget.value)}
        />
      </label>
    );
  }
  const name = model.replace(/@\d+$/, "");
  const adapter = state.adapters.find((adapter) => adapter.name === name);
  const names = new Set([...state.models.map((option) => option.replace(/@\d+$/, "")), name]);
  const options = [...names].map((option): [string, string] => [
    option,
    option === state.model ? `Base: ${lastPart(option)}` : option,
  ]);
  return (
    <>
      <Select label="Model" value={name} options={options} onChange={choose} />
      {adapter && <VersionPicker key={`${name}@${adapter.head}`} adapter={adapter} model={model} />}
    </>
  );
}

function VersionPicker({ adapter: { name }, model }: { adapter: Adapter; model: string }): VNode {
  const versions = useApi<AdapterHistory>(apiPath(["adapters", name])).data?.versions ?? [];
  const references = new Set([
    name,
    ...versions.filter(({ pruned }) => !pruned).map(({ number }) => `${name}@${number}`),
    model,
  ]);
  const options = [...references].map((option): [string, string] => [
    option,
    option.slice(name.length + 1) || "In service",
  ]);
  return <Select label="Version" value={model} options={options} onChange={choose} />;
}
