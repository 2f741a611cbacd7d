import type { VNode } from "preact";
import type { ServerState } from "../../server/dashboard/dashboard.ts";
import { lastPart, versionName } from "../lib/format.ts";
import { hasKey } from "../lib/key.ts";
import { server, signOut } from "../lib/server.ts";
import { useShared } from "../lib/shared.ts";
import { theme, toggleTheme } from "../lib/theme.ts";
import logo from "../logo.svg";
import { Icon } from "../ui/icon.tsx";
import { Progress } from "../ui/progress.tsx";

const SECTIONS = ["chat", "traces", "tokens", "feedback", "runs", "adapters"] as const;
const SECTION_OF: Record<string, string> = { "": "chat", compare: "runs", lessons: "runs" };

export function Sidebar({ view }: { view: string }): VNode {
  const { state, error } = useShared(server);
  const other = useShared(theme) === "dark" ? "light" : "dark";
  const current = SECTION_OF[view] ?? view;
  return (
    <header class="sidebar">
      <div class="brand">
        <a href="/">
          <img src={logo} alt="" width={28} height={28} />
          Turnloom
        </a>
        <button type="button" class="quiet" aria-label={`Switch to the ${other} theme`} onClick={toggleTheme}>
          <Icon name={other} />
        </button>
      </div>
      <nav aria-label="Views">
        {SECTIONS.map((section) => (
          <a key={section} href={`/${section}`} aria-current={section === current ? "page" : undefined}>
            <Icon name={section} />
            {section[0]!.toUpperCase() + section.slice(1)}
          </a>
        ))}
      </nav>
      {state && <Serving state={state} isUp={!error} />}
      {hasKey() && (
        <button type="button" onClick={signOut}>
          Sign out
        </button>
      )}
    </header>
  );
}

function Serving({ state, isUp }: { state: ServerState; isUp: boolean }): VNode {
  const { model, models, adapters, lesson } = state;
  const adapter = adapters.find(({ name }) => name === models[0]);
  const fixed = models[0]?.includes("@") ? models[0] : undefined;
  return (
    <div class="serving">
      <div class="label">
        <i class={isUp ? "dot" : "dot down"} />
        {isUp ? "Serving" : "Stopped"}
      </div>
      <strong class="clip" data-serving>
        {model === null
          ? "Any model"
          : (fixed ?? versionName(adapter && { adapter: adapter.name, number: adapter.serving }))}
      </strong>
      <span class="muted small clip" title={model ?? undefined}>
        {model ? lastPart(model) : "Relayed to a provider"}
      </span>
      {lesson?.status === "running" && (
        <>
          <a class="small clip" href="/runs">
            Teaching “{lesson.sentence}”
          </a>
          <Progress label="Teaching" value={lesson.progress} />
        </>
      )}
    </div>
  );
}
