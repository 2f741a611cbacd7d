import type { VNode } from "preact";
import type { ServerState } from "../../server/dashboard/dashboard.ts";
import { Command } from "../ui/command.tsx";
import { Icon } from "../ui/icon.tsx";
import { Notice } from "../ui/states.tsx";
import { FIRST_LESSON } from "./first-lesson.ts";

const STEPS = [
  { title: "Ask", text: "Each reply is recorded, token for token.", example: FIRST_LESSON.question },
  {
    title: "Say what was wrong",
    text: "One sentence becomes an update to the weights.",
    example: FIRST_LESSON.feedback,
  },
  {
    title: "Ask something new",
    text: "See both answers side by side, and undo at will.",
    example: FIRST_LESSON.newQuestion,
  },
];

export function Welcome({ state, ask }: { state: ServerState; ask(text: string): void }): VNode {
  return (
    <div class="welcome">
      <h2>
        Tell a model what it got wrong.
        <br />
        <span>It learns while you watch.</span>
      </h2>
      <p class="muted">
        Turnloom turns feedback and rewards into new weights, and serves them on the next request. Nothing is added to
        the prompt.
      </p>
      <ol class="steps">
        {STEPS.map(({ title, text, example }) => (
          <li key={title} class="card">
            <h3>{title}</h3>
            <p class="muted small">{text}</p>
            <q>{example}</q>
          </li>
        ))}
      </ol>
      {!state.learns && (
        <Notice tone="warn">
          This server records chats and stores feedback, but changes no weights: it has <code>--no-learn</code>, or an
          engine that cannot train.
        </Notice>
      )}
      <button type="button" class="primary large" onClick={() => ask(FIRST_LESSON.question)}>
        Start by asking “{FIRST_LESSON.question}”<Icon name="arrow" />
      </button>
      <p class="muted small">
        Or point your own agent here: <Command>{`OPENAI_BASE_URL=${location.origin}/v1`}</Command>
      </p>
    </div>
  );
}
