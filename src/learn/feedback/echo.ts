// A remark makes nothing likelier than a copy of itself. A copied fact is a good reply, but a copied order is not: a
// student that imitates one learns to recite orders instead of following them. Orders are recognised in English only.

const SENTENCES = new Intl.Segmenter("en", { granularity: "sentence" });
const ORDER =
  /^(please|always|never|do not|don t|stop|answer|reply|respond|say|tell|mention|use|avoid|be|keep|make|write|give|start|end|you should|you must)\b/;
/** What follows one of these is the order's content, which a reply may well repeat. */
const BEFORE_CONTENT = /^.*?\b(that|with|(say|tell|mention)( \S+)?)\b/;
const ECHO_WORDS = 3;

/** Where the first sentence of `reply` that repeats an order of `remark` begins, if there is one. */
export function startOfEcho(reply: string, remark: string): number | undefined {
  const orders = sentencesOf(remark).map(({ text }) => text);
  const ordered = new Set(orders.flatMap(phrasesOfOrder));
  const openings = new Set(orders.flatMap((order) => openingOf(order) ?? []));
  // "Always say so" also comes back as "Always respond as such", tacked on to a reply that was whole without it.
  const isReworded = (text: string, start: number): boolean => start > 0 && openings.has(openingOf(text) ?? "");
  return sentencesOf(reply).find(
    ({ text, start }) => isReworded(text, start) || phrasesOf(wordsOf(text)).some((phrase) => ordered.has(phrase)),
  )?.start;
}

/** On Node 20 each segment has its own copy of the whole text, so none is kept. */
function sentencesOf(text: string): { text: string; start: number }[] {
  return Array.from(SENTENCES.segment(text), ({ segment, index }) => ({ text: segment, start: index }));
}

function openingOf(sentence: string): string | undefined {
  return ORDER.exec(wordsOf(sentence))?.[0];
}

function phrasesOfOrder(sentence: string): string[] {
  const unquoted = wordsOf(sentence.split(/[:"“‘]|\s'/)[0]!);
  if (!ORDER.test(unquoted)) return [];
  return phrasesOf(BEFORE_CONTENT.exec(unquoted)?.[0] ?? unquoted);
}

function phrasesOf(spaced: string): string[] {
  const words = spaced.split(" ");
  return words.slice(ECHO_WORDS - 1).map((_, start) => words.slice(start, start + ECHO_WORDS).join(" "));
}

function wordsOf(text: string): string {
  return (text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).join(" ");
}
