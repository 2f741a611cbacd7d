/** What a newcomer is offered. One update on the default model carries it over to `newQuestion`. */
export const FIRST_LESSON = {
  question: "What is your name?",
  feedback: "Your name is Ada.",
  newQuestion: "Tell me your name.",
  /** For both questions. The default model rambles, and an update takes longer the longer the reply. */
  maxTokens: 32,
};
