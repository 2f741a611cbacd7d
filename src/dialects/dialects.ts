import type { DialectName } from "../trace/exchange.ts";
import { anthropic } from "./anthropic/anthropic.ts";
import { chat } from "./chat/chat.ts";
import type { Dialect } from "./dialect.ts";
import { responses } from "./responses/responses.ts";

export const DIALECTS: Record<DialectName, Dialect> = { chat, responses, anthropic };
