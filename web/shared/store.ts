import { useLayoutEffect, useState } from "preact/hooks";

/** A value outside the components, which draws again those that use it. */
export class Store<T> {
  private readonly listeners = new Set<() => void>();

  constructor(public value: T) {}

  set(value: T): void {
    if (value === this.value) return;
    this.value = value;
    this.listeners.forEach((listener) => listener());
  }

  subscribe(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, setSeen] = useState({ value: store.value });
  useLayoutEffect(() => store.subscribe(() => setSeen({ value: store.value })), [store]);
  return store.value;
}

/** What the tab remembers, unless the browser forbids storage. */
export function recall(key: string): string | null {
  try {
    return sessionStorage.getItem(key);
  } catch {
    return null;
  }
}

export function remember(key: string, value: string): void {
  try {
    sessionStorage.setItem(key, value);
  } catch {
    // Then the next load asks again.
  }
}
