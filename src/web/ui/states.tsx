// What a view shows while it loads, when that fails, and when there is nothing to show.
import type { ComponentChildren, VNode } from "preact";
import type { Resource } from "../lib/api.ts";
import { Icon, type IconName } from "./icon.tsx";

export function Loading(): VNode {
  return (
    <div class="skeleton" role="status" aria-label="Loading">
      <i />
      <i />
      <i />
    </div>
  );
}

export function Failed({ error, retry }: { error: string; retry(): void }): VNode {
  return (
    <div class="card empty bad" role="alert">
      <Icon name="alert" />
      <h2>This could not be shown</h2>
      <p>{error}</p>
      <button type="button" onClick={retry}>
        Try again
      </button>
    </div>
  );
}

export function Loaded<T>({ from, children }: { from: Resource<T>; children(data: T): ComponentChildren }): VNode {
  if (from.error !== undefined) return <Failed error={from.error} retry={from.reload} />;
  if (from.data === undefined) return <Loading />;
  return (
    <div class="stack" aria-busy={from.loading}>
      {children(from.data)}
    </div>
  );
}

export function Empty({
  icon,
  title,
  children,
}: {
  icon: IconName;
  title: string;
  children: ComponentChildren;
}): VNode {
  return (
    <div class="card empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Notice({ tone, children }: { tone: "bad" | "warn"; children: ComponentChildren }): VNode {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <Icon name="alert" />
      <div>{children}</div>
    </div>
  );
}
