import type { VNode } from "preact";
import type { Lesson } from "../../server/dashboard/lessons.ts";
import { Action } from "../ui/inputs.tsx";
import { LessonProgress } from "../ui/lesson-progress.tsx";
import type { Learning, Turn } from "./conversation.ts";
import { teach } from "./learning.ts";

/** `lesson` is the server's latest, which may be someone else's. */
export function TeachOffer({ turn, learning, lesson }: { turn: Turn; learning: Learning; lesson?: Lesson }): VNode {
  const own = lesson?.id === learning.lesson ? lesson : undefined;
  if (own?.status === "running")
    return (
      <footer class="learning-part">
        <LessonProgress lesson={own} />
      </footer>
    );
  return (
    <footer class="learning-part row spread">
      {own?.status === "finished" ? (
        <p class="muted small">
          Taught, and tested on prompts that it had not seen. <a href="/runs">See the results under Runs</a>.
        </p>
      ) : (
        <>
          <p class="muted small">
            {own?.error ??
              "Changed too little? A full lesson practises this sentence on dozens of prompts, in a few minutes."}
          </p>
          <Action icon="feedback" run={() => teach(turn, learning)}>
            Teach it fully
          </Action>
        </>
      )}
    </footer>
  );
}
