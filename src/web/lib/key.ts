// The key that this tab signed in with. It goes as a header and never as a cookie, so no other site's page can use it.

const ITEM = "turnloom-key";

export function hasKey(): boolean {
  return sessionStorage.getItem(ITEM) !== null;
}

export function setKey(key: string | undefined): void {
  if (key === undefined) sessionStorage.removeItem(ITEM);
  else sessionStorage.setItem(ITEM, key);
}

/** Not as `authorization`, which a proxy's own sign-in may be using. Escaped, since a header holds only Latin-1. */
export function authorization(): Record<string, string> {
  const key = sessionStorage.getItem(ITEM);
  return key === null ? {} : { "x-api-key": encodeURIComponent(key) };
}
