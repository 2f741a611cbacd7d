import type { VNode } from "preact";
import type { ServerState } from "../../server/dashboard/dashboard.ts";
import { versionName } from "../lib/format.ts";
import { pathTo } from "../lib/router.ts";
import { useNow } from "../lib/use-now.ts";
import { Icon } from "../ui/icon.tsx";
import { Action, LineForm } from "../ui/inputs.tsx";
import { Progress } from "../ui/progress.tsx";
import { Contrasts } from "./contrasts.tsx";
import type { Learning, Turn } from "./conversation.ts";
import { askBoth, undo } from "./learning.ts";
import { TeachOffer } from "./teach-offer.tsx";

function headline({ status, change }: Learning): string {
  switch (status) {
    case "pending":
      return "Learning from your feedback";
    case "trained":
      return `Learned, and saved as ${change!.adapter}@${change!.to}`;
    case "undone":
      return `Undone. Back to ${change!.from === 0 ? "the base model" : versionName({ ...change!, number: change!.from })}`;
    case "refused":
      return "The gate kept this update out of service";
    case "stored":
      return "Stored, and not trained on";
    case "failed":
      return "The update failed";
  }
}

export function LearningCard({ turn, learning, state }: { turn: Turn; learning: Learning; state: ServerState }): VNode {
  const { status, sentence, feedback, reason, change } = learning;
  const isTrained = status === "trained";
  // The lesson would start again from the old weights, and undo the undoing.
  const isBeingTaught = state.lesson?.status === "running" && state.lesson.id === learning.lesson;
  const pin = state.adapters.find(
    ({ name, pinned, serving }) => name === change?.adapter && pinned && serving !== change.to,
  );
  return (
    <section class={`card learning ${status}`} aria-label="What came of your feedback">
      <header>
        <span class="learning-mark">
          <Icon
            name={
              (
                {
                  pending: "feedback",
                  trained: "check",
                  undone: "undo",
                  stored: "check",
                  refused: "alert",
                  failed: "alert",
                } as const
              )[status]
            }
          />
        </span>
        <div role="status">
          <strong>{headline(learning)}</strong>
          <q class="muted clip">{sentence}</q>
        </div>
        <div class="row">
          {feedback && status !== "pending" && (
            <a class="button" href={pathTo(["feedback", feedback])}>
              See the update
            </a>
          )}
          {isTrained && !isBeingTaught && (
            <Action icon="undo" run={() => undo(learning)}>
              Undo
            </Action>
          )}
        </div>
      </header>
      {status === "pending" && <Waiting since={learning.startedAt} />}
      {reason && <p class="learning-part">{reason}</p>}
      {isTrained && pin && (
        <p class="learning-part">
          It is not in service, since {pin.name} is pinned to version {pin.serving}.
        </p>
      )}
      {isTrained && (
        <>
          <Contrasts learning={learning} />
          <div class="learning-part">
            <LineForm
              label="A question for both versions"
              placeholder="Try a new question on both"
              submit="Ask both"
              onSubmit={(question) => askBoth(turn, learning, question)}
            />
          </div>
        </>
      )}
      {state.learns && (isTrained || status === "refused") && (
        <TeachOffer turn={turn} learning={learning} lesson={state.lesson} />
      )}
    </section>
  );
}

function Waiting({ since }: { since: number }): VNode {
  const seconds = Math.max(0, Math.round((useNow() - since) / 1000));
  return (
    <div class="learning-part">
      <Progress label="Updating the weights" />
      <p class="row spread muted small">
        <span>
          The model reads its reply again with your feedback in view, and moves its weights towards what it would then
          have said.
        </span>
        <span>{seconds} s</span>
      </p>
    </div>
  );
}
