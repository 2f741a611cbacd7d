/** What a newcomer is offered. One update on the default model carries it over to `newQuestion`. */
export const FIRST_LESSON = {
  question: "What is your name?",
  feedback: "Your name is Ada.",
  newQuestion: "Who am I talking to?",
};
