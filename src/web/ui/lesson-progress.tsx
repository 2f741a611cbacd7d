import type { VNode } from "preact";
import type { Lesson } from "../../server/dashboard/lessons.ts";
import { apiPath, requestJson } from "../lib/api.ts";
import { duration } from "../lib/format.ts";
import { useNow } from "../lib/use-now.ts";
import { Action } from "./inputs.tsx";
import { Progress } from "./progress.tsx";

/** An estimate is no finer than this. */
const STEP_MS = 5000;

export function LessonProgress({ lesson: { stage, progress, endsAt, saved } }: { lesson: Lesson }): VNode {
  const now = useNow();
  const left = endsAt && Math.max(1, Math.ceil((endsAt - now) / STEP_MS)) * STEP_MS;
  return (
    <div class="lesson-progress">
      <div class="row spread small">
        <span role="status">{stage}</span>
        <span class="muted">
          {left ? `About ${duration(left).replace(/\.0| 0 s$/, "")} left` : "Working out the time left"}
        </span>
      </div>
      <Progress label="Teaching" value={progress} />
      {!saved && <Action run={() => requestJson(apiPath(["teach", "stop"]), {})}>Stop</Action>}
    </div>
  );
}
