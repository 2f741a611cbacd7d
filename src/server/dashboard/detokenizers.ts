import type { Model } from "../../gateway/model.ts";
import type { Detokenizer } from "../../render/tokenizer/detokenizer.ts";

export type DetokenizerOf = (name: string) => Promise<Detokenizer | undefined>;

/** Another model's tokenizer is read only if it is on this machine: looking at a trace never starts a download. */
export function detokenizers(model: Model): DetokenizerOf {
  const loaded = new Map<string, Detokenizer>();
  return async (name) => {
    const { Tokenizer } = await import("../../render/tokenizer/tokenizer.ts");
    const served = model.kind === "tokens" && model.name === name && model.renderer.tokenizer;
    if (served instanceof Tokenizer) return served.detokenizer;
    const { cachedModelFolder } = await import("../../engines/hub.ts");
    const folder = !loaded.has(name) && cachedModelFolder(name, { weights: false });
    if (folder) {
      const { readModelFiles } = await import("../../render/model-files.ts");
      // Any template will do, and a model that was served with --template may have none of its own.
      loaded.set(name, new Tokenizer((await readModelFiles(folder, "unused")).tokenizer).detokenizer);
    }
    return loaded.get(name);
  };
}
