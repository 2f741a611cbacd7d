/** `continue_final_message`, as transformers does it: render with a mark after the last text, then cut at the mark. */
import { TemplateError } from "./errors.ts";
import { find } from "./python/search.ts";
import { strip } from "./python/strings.ts";
import { asText, concat, isString, plain, slice, type Text } from "./python/text.ts";
import { bare, Dict, type Value } from "./python/values.ts";

const MARK = "CONTINUE_FINAL_MESSAGE_TAG";

function refuse(reason: string): never {
  throw new TemplateError(`continue_final_message is set, but ${reason}.`);
}

/** Changes `messages`. Returns the function that cuts the rendered text. */
export function markFinalMessage(messages: Value, field: string, source: string): (rendered: Text) => Text {
  const all = bare(messages);
  const message = Array.isArray(all) ? bare(all.at(-1)) : undefined;
  if (!(message instanceof Dict)) refuse("there is no final message");
  if (!source.includes(field)) refuse(`the template never reads "${field}"`);
  const content = bare(message.get(field));
  const [holder, key] = Array.isArray(content) ? [content.map(bare).findLast(hasText), "text"] : [message, field];
  if (!holder || !isString(holder.get(key))) refuse(`the final message has no text in "${field}"`);
  const original = asText(holder.get(key));
  holder.set(key, concat(original, `${MARK} `));

  return (rendered) => {
    const text = plain(rendered);
    const cut = text.lastIndexOf(MARK);
    if (cut < 0 || find(text, plain(strip(original, "both"))) < 0)
      refuse("the template drops part of the final message");
    const kept = slice(rendered, 0, cut);
    // A template that trimmed the mark's space would have trimmed the message too.
    return text[cut + MARK.length] === " " ? kept : strip(kept, "right");
  };
}

function hasText(part: Value): part is Dict {
  return part instanceof Dict && part.has("text");
}
