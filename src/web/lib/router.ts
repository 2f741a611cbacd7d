// The address holds all that a view shows, so any view can be reloaded, bookmarked or sent to someone.
import { share, useShared } from "./shared.ts";

export type Query = Record<string, string | number | null | undefined>;

const address = share(new URL(location.href));

export function useAddress(): URL {
  return useShared(address);
}

export function useQuery(): Record<string, string | undefined> {
  return Object.fromEntries(useAddress().searchParams);
}

/** Each part is escaped, and empty values are left out of the query. */
export function pathTo(parts: readonly (string | number)[], query: Query = {}): string {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return `/${parts.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

/** The present address with some of its query changed. */
export function withQuery(changes: Query): string {
  const { pathname, searchParams } = address.value;
  return pathname + pathTo([], { ...Object.fromEntries(searchParams), ...changes }).slice(1);
}

function go(path: string): void {
  history.pushState(null, "", path);
  if (location.pathname !== address.value.pathname) scrollTo(0, 0);
  address.set(new URL(location.href));
}

/** Changes a filter or a setting without adding to the history. */
export function setQuery(changes: Query): void {
  history.replaceState(null, "", withQuery(changes));
  address.set(new URL(location.href));
}

export function followLinks(): void {
  addEventListener("popstate", () => address.set(new URL(location.href)));
  addEventListener("click", (event) => {
    const link = (event.target as Element).closest("a");
    const isPlain = !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);
    if (!link || !isPlain || link.hash || link.target || link.hasAttribute("download")) return;
    event.preventDefault();
    go(link.href);
  });
}
