/** Words that every reply must start or end with. A small model ignores such a rule, so they are put in for it. */
export interface Dictation {
  at: "start" | "end";
  words: string;
}

const ORDER = new RegExp(
  [
    "^(?:(?:please|always|you must|you should|from now on,?) )*",
    "(?:(?<start>start|begin|open)|end|finish|close|sign off)",
    "(?: (?:all|each|every|of|your|reply|replies|answers?|responses?|messages?))*",
    " (?:with|by saying)(?<named> the (?:words?|phrase))?:? (?<rest>.+)$",
  ].join(""),
  "i",
);

/** The words must be in quotes, called a word or phrase, or capitalised: "End with a question" dictates none. */
export function dictatedBy(sentence: string): Dictation | undefined {
  const { start, named, rest = "" } = ORDER.exec(sentence)?.groups ?? {};
  const quoted = /^["'“‘](.+)["'”’]\.?$/.exec(rest)?.[1];
  const bare = /^[^"“]+$/.test(rest) && (named || /^\p{Lu}/u.test(rest)) ? rest.replace(/\.$/, "") : undefined;
  const words = quoted ?? bare;
  return words === undefined ? undefined : { at: start ? "start" : "end", words };
}
