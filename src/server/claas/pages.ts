// Two plain pages where CLaaS has them: the log of feedback, and the harness's results. They need no script.
import { type Context, Hono } from "hono";
import { html } from "hono/html";
import { z } from "zod";
import { type HarnessReport, stepRows, summaryRows } from "../../learn/harness/report.ts";
import { type Feedback, findSample, listFeedback, updateOf } from "../../store/feedback.ts";
import type { Store } from "../../store/store.ts";
import { listTrials, type Trial } from "../../store/trials.ts";
import { CallError } from "../../trace/errors.ts";
import { checked } from "../json-body.ts";
import { UNPROCESSABLE } from "./errors.ts";

type Html = ReturnType<typeof html>;

const Paging = z.object({
  page: z.coerce.number().int().min(1).max(1e9).default(1),
  per_page: z.coerce.number().int().min(1).max(200).default(20),
});

export function pageRoutes(store: Store): Hono {
  return new Hono()
    .get("/v1/dashboard", (c) =>
      paged(c, "Feedback", (page) => listFeedback(store, page).rows.map((feedback) => feedbackEntry(store, feedback))),
    )
    .get("/v1/eval", (c) => {
      const folder = c.req.query("results_dir") ?? "data/evals";
      if (!/^(\.\/)?data\/evals(\/|$)/.test(folder) || folder.includes("..")) {
        throw new CallError("invalid_request", "Results are in the store, so results_dir can name no other folder.");
      }
      return paged(c, "Preference evals", (page) => listTrials(store, { ...page, kind: "harness" }).map(trialEntry));
    });
}

function paged(
  c: Context,
  title: string,
  entriesOn: (page: { limit: number; offset: number }) => Html[],
): Response | Promise<Response> {
  const { page, per_page } = checked(c.req.query(), Paging, UNPROCESSABLE);
  const entries = entriesOn({ limit: per_page + 1, offset: (page - 1) * per_page });
  const link = (to: number, text: string): Html => html`<a href="?page=${to}&per_page=${per_page}">${text}</a>`;
  c.header("content-security-policy", "default-src 'none'; style-src 'unsafe-inline'");
  return c.html(html`<!doctype html>
<html lang="en"><meta charset="utf-8"><title>${title} · Turnloom</title>
<style>
  body { font: 15px/1.5 system-ui; max-width: 64rem; margin: 2rem auto; color-scheme: light dark }
  pre { white-space: pre-wrap } td, th { padding: 0 1rem 0 0; text-align: left } details { margin: .5rem 0 }
</style>
<h1>${title}</h1>
${entries.length === 0 ? html`<p>There is nothing here.</p>` : entries.slice(0, per_page)}
<nav>${page > 1 && link(page - 1, "Newer")} ${entries.length > per_page && link(page + 1, "Older")} <a href="/">Dashboard</a></nav>
</html>`);
}

function feedbackEntry(store: Store, feedback: Feedback): Html {
  const { id, status, adapter, createdAt } = feedback;
  const update = updateOf(store, feedback);
  const sample = findSample(store, id);
  return html`<details>
  <summary>${new Date(createdAt).toISOString()} · ${status} · ${adapter}${"version" in feedback && `@${feedback.version}`} ·
    ${"text" in feedback ? feedback.text : `${feedback.kind} ${feedback.score}`}</summary>
  <p>${id} ${"reason" in feedback && feedback.reason}</p>
  ${sample && html`<h3>What the teacher scored</h3><pre>${sample.teacherText}</pre>`}
  ${update && html`<h3>The update</h3><pre>${JSON.stringify(update, null, 2)}</pre>`}
</details>`;
}

function trialEntry({ title, baseModel, startedAt, endedAt, result }: Trial): Html {
  const report = result as HarnessReport;
  const lessons = report.lessons.map(
    (lesson) => html`<details><summary>${lesson.name}: ${lesson.sentence}</summary>${table(stepRows(lesson))}
  ${table([["Prompt", "Before", "Now"], ...lesson.samples.map(({ prompt, before, after }) => [prompt, before, after])])}</details>`,
  );
  return html`<h2>${title}</h2>
<p>${baseModel} · ${new Date(startedAt).toISOString()}${endedAt === undefined && " · unfinished"}</p>
${table(summaryRows(report))}${lessons}`;
}

function table([head = [], ...rows]: string[][]): Html {
  return html`<table><tr>${head.map((cell) => html`<th>${cell}</th>`)}</tr>
${rows.map((row) => html`<tr>${row.map((cell) => html`<td>${cell}</td>`)}</tr>`)}</table>`;
}
