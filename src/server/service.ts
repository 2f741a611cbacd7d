import type { Model } from "../gateway/model.ts";
import type { Rules } from "../gateway/rules.ts";
import type { Store } from "../store/store.ts";

/** What the routes beside the gateway work with. */
export interface Service {
  store: Store;
  model: Model;
  rules: Rules;
  /** `NAME` or `NAME@VERSION`: answers requests that name neither an adapter nor the base model. */
  servedAdapter: string;
}
