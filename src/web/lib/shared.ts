import { useLayoutEffect, useState } from "preact/hooks";

/** A value that outlives the components that show it. */
export interface Shared<T> {
  value: T;
  /** Redraws what uses it. Without an argument, after a change in place. */
  set(value?: T): void;
  listeners: Set<() => void>;
}

export function share<T>(initial: T): Shared<T> {
  const shared: Shared<T> = {
    value: initial,
    listeners: new Set(),
    set(value = shared.value): void {
      shared.value = value;
      for (const listener of shared.listeners) listener();
    },
  };
  return shared;
}

export function useShared<T>(shared: Shared<T>): T {
  const [, redraw] = useState({});
  useLayoutEffect(() => {
    const listener = (): void => redraw({});
    shared.listeners.add(listener);
    return () => void shared.listeners.delete(listener);
  }, [shared]);
  return shared.value;
}
