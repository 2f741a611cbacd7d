import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { type Query, setQuery, useQuery } from "../lib/router.ts";
import { server } from "../lib/server.ts";
import { useShared } from "../lib/shared.ts";
import { Icon } from "../ui/icon.tsx";
import { Select } from "../ui/inputs.tsx";

const ONLY = [
  ["", "All traces"],
  ["live", "Outside runs"],
  ["errors", "With errors"],
  ["forks", "With forks"],
  ["feedback", "With feedback"],
  ["rewards", "With rewards"],
] as const;

/** These are set by links on a trace's or a run's page. */
const LINKED = ["run", "task", "tag", "user"];
const TYPING_PAUSE_MS = 60;

function filter(changes: Query): void {
  setQuery({ ...changes, before: undefined });
}

export function TraceFilters(): VNode {
  const query = useQuery();
  const adapters = useShared(server).state?.adapters.map(({ name }) => [name, name] as const) ?? [];
  return (
    <search class="row">
      <SearchBox text={query.q ?? ""} />
      <Select label="Show" value={query.only ?? ""} options={ONLY} onChange={(only) => filter({ only })} />
      {adapters.length > 0 && (
        <Select
          label="Adapter"
          value={query.adapter ?? ""}
          options={[["", "Any"], ...adapters]}
          onChange={(adapter) => filter({ adapter })}
        />
      )}
      {LINKED.filter((name) => query[name]).map((name) => (
        <button key={name} type="button" title="Remove this filter" onClick={() => filter({ [name]: undefined })}>
          <span class="clip">
            {name}: {query[name]}
          </span>
          <Icon name="cross" />
        </button>
      ))}
    </search>
  );
}

function SearchBox({ text }: { text: string }): VNode {
  const box = useRef<HTMLInputElement>(null);
  const timer = useRef(0);

  useEffect(() => {
    if (document.activeElement !== box.current) box.current!.value = text;
  }, [text]);

  useEffect(() => {
    function focusOnSlash(event: KeyboardEvent): void {
      if (event.key !== "/" || event.target === box.current) return;
      event.preventDefault();
      box.current!.focus();
    }
    addEventListener("keydown", focusOnSlash);
    return () => {
      removeEventListener("keydown", focusOnSlash);
      clearTimeout(timer.current);
    };
  }, []);

  function search(): void {
    clearTimeout(timer.current);
    timer.current = window.setTimeout(() => filter({ q: box.current!.value }), TYPING_PAUSE_MS);
  }

  return (
    <label class="search-box">
      <Icon name="search" />
      <input
        ref={box}
        type="search"
        maxLength={500}
        aria-label="Search messages"
        placeholder="Search messages, or paste an id"
        onInput={search}
      />
      <kbd class="minor">/</kbd>
    </label>
  );
}
