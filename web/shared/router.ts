// The place is in the address's fragment, as in `#/devices?state=offline`.

import { Store, useStore } from "./store";

export interface Route {
  path: string[];
  query: URLSearchParams;
}

export type Query = Record<string, string | number | null | undefined>;

function decoded(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function current(): Route {
  const [path = "", ...query] = location.hash.slice(1).split("?");
  return {
    path: path.split("/").filter(Boolean).map(decoded),
    query: new URLSearchParams(query.join("?")),
  };
}

export const route = new Store(current());
addEventListener("hashchange", () => route.set(current()));

export const useRoute = (): Route => useStore(route);

/** Such as `?a=1`, without the values that are empty. */
export function queryString(query: Query, base = new URLSearchParams()): string {
  for (const [key, value] of Object.entries(query)) {
    if (value == null || value === "") base.delete(key);
    else base.set(key, String(value));
  }
  return base.toString() && `?${base.toString()}`;
}

export const href = (path: readonly string[], query: Query = {}): string =>
  `#/${path.map(encodeURIComponent).join("/")}${queryString(query)}`;

export function navigate(path: readonly string[], query: Query = {}): void {
  location.hash = href(path, query);
}

/** Changes some of the query in place, so that Back leaves the screen. */
export function setQuery(changes: Query): void {
  const { path, query } = current();
  history.replaceState(null, "", href(path) + queryString(changes, query));
  route.set(current());
}
