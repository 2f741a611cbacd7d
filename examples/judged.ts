// A task with no exact answer, scored by a model.
// It needs a judge that can grade, which the default model cannot. The run's own model judges, so name a capable one:
//   OPENAI_API_KEY=... turnloom eval examples/judged.ts --engine openai --model MODEL
// Or keep the default model as the agent, and fill in `judge` below.
import { defineEnv, referenceJudge, rubricJudge } from "turnloom";

export default defineEnv({
  name: "explain",
  tasks: [
    { question: "Why does ice float?", reference: "Ice is less dense than liquid water." },
    { question: "Why do we have seasons?", reference: "The Earth's axis is tilted." },
    { question: "Why do we see lightning before we hear thunder?", reference: "Light travels faster than sound." },
    { question: "What makes the tides?", reference: "Mostly the pull of the Moon's gravity." },
  ],
  system: "Answer in one or two plain sentences.",
  prompt: (task) => task.question,
  settings: { maxTokens: 80 },
  // For a server of your own, add urls: ["http://localhost:8080/v1"].
  // judge: { engine: "openai", model: "MODEL" },
  rewards: {
    correct: { weight: 0.8, score: referenceJudge({ reference: (task) => task.reference }) },
    style: { weight: 0.2, score: rubricJudge({ criteria: ["A child could follow it.", "It stays on the question."] }) },
  },
  metrics: { words: ({ answer }) => answer.split(/\s+/).length },
});
