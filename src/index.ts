export { z } from "zod";
export { type AuditOptions, type AuditReport, audit } from "./datasets/audit/audit.ts";
export type { Fault } from "./datasets/audit/fault.ts";
export type { Redact } from "./datasets/training-data/redaction.ts";
export { command } from "./envs/command.ts";
export { type Comparison, compare } from "./envs/compare.ts";
export { defineEnv, type Env, type GoldTurn, withOptions } from "./envs/env.ts";
export type { Agent, Episode, GroupScorer, Outcome, Score, Scorer } from "./envs/episode.ts";
export { type EvaluateOptions, evaluate } from "./envs/evaluate.ts";
export { rankingJudge, referenceJudge, rubricJudge } from "./envs/judges.ts";
export { simulatedUser } from "./envs/simulated-user.ts";
export { sqlPipelineEnv } from "./envs/sql/pipeline-env.ts";
export { sqlEnv } from "./envs/sql/sql-env.ts";
export type { SqlTask } from "./envs/sql/task.ts";
export type { Summary } from "./envs/summary.ts";
export { taskFile } from "./envs/task-file.ts";
export { type EnvTool, tool } from "./envs/tool.ts";
export type { Hooks, Limits, Stop } from "./gateway/rules.ts";
export type { TrainEvent, TrainOptions } from "./learn/train/options.ts";
export type { TrainResult } from "./learn/train/result.ts";
export { train } from "./learn/train/train.ts";
export { ChatTemplate, TemplateError } from "./render/template/chat-template.ts";
export { parseJson } from "./render/template/parse-json.ts";
export { type FeedbackClient, FeedbackError, feedbackClient } from "./server/client/feedback-client.ts";
export type {
  BatchResult,
  FeedbackDetails,
  FeedbackItem,
  FeedbackResult,
  GiveOptions,
} from "./server/client/feedback-types.ts";
export { type ServeOptions, type Server, serve } from "./server/serve.ts";
export type { ChatRequest, Reply, Settings } from "./trace/exchange.ts";
export { type Message, textOf } from "./trace/message.ts";
export type { Call, Trace, TraceNode } from "./trace/trace.ts";
