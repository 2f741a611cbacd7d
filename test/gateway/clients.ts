// One tool-using agent, written once for each real client. It asks for two sums, and then says thanks.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import * as agents from "@openai/agents";
import * as ai from "ai";
import OpenAI from "openai";

const model = "tiny";
const apiKey = "unused";
const SYSTEM = "Be brief.";
const QUESTIONS = ["Add 1 and 2, then 3 and 4.", "Thanks."];

const add = { name: "add", description: "Adds two numbers." };
const parameters = {
  type: "object" as const,
  properties: { a: { type: "number" as const }, b: { type: "number" as const } },
  required: ["a", "b"] as ("a" | "b")[],
  additionalProperties: false as const,
};

function sum(input: unknown) {
  const { a, b } = typeof input === "string" ? JSON.parse(input) : input;
  return `sum=${a + b}`;
}

/** Returns the answer to each question. `url` has no /v1. */
type Client = (url: string, stream: boolean) => Promise<unknown[]>;

async function converse(answer: (question: string) => Promise<unknown>) {
  const answers = [];
  for (const question of QUESTIONS) answers.push(await answer(question));
  return answers;
}

const openAi = (url: string) => new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 });

const openAiChat: Client = (url, stream) => {
  const { completions } = openAi(url).chat;
  const messages: OpenAI.ChatCompletionMessageParam[] = [{ role: "system", content: SYSTEM }];
  const body = { model, messages, tools: [{ type: "function" as const, function: { ...add, parameters } }] };
  return converse(async (content) => {
    messages.push({ role: "user", content });
    for (;;) {
      const { message } = (await (stream ? completions.stream(body).finalChatCompletion() : completions.create(body)))
        .choices[0]!;
      messages.push(message);
      if (!message.tool_calls?.length) return message.content;
      for (const call of message.tool_calls) {
        if (call.type === "function")
          messages.push({ role: "tool", tool_call_id: call.id, content: sum(call.function.arguments) });
      }
    }
  });
};

const openAiResponses =
  (byId: boolean): Client =>
  (url, stream) => {
    const { responses } = openAi(url);
    const tools = [{ type: "function" as const, ...add, parameters, strict: false }];
    let input: OpenAI.Responses.ResponseInput = [];
    let previous_response_id: string | undefined;
    return converse(async (content) => {
      input.push({ role: "user", content });
      for (;;) {
        const body = { model, instructions: SYSTEM, input, tools, previous_response_id };
        const response = await (stream ? responses.stream(body).finalResponse() : responses.create(body));
        if (byId) previous_response_id = response.id;
        input = byId ? [] : [...input, ...(response.output as OpenAI.Responses.ResponseInput)];
        const calls = response.output.flatMap((item) => (item.type === "function_call" ? [item] : []));
        if (calls.length === 0) return response.output_text;
        for (const call of calls)
          input.push({ type: "function_call_output", call_id: call.call_id, output: sum(call.arguments) });
      }
    });
  };

const anthropicMessages: Client = (url, stream) => {
  const client = new Anthropic({ baseURL: url, apiKey, maxRetries: 0 });
  const messages: Anthropic.MessageParam[] = [];
  const body = { model, max_tokens: 1000, system: SYSTEM, messages, tools: [{ ...add, input_schema: parameters }] };
  return converse(async (question) => {
    messages.push({ role: "user", content: question });
    for (;;) {
      const { content, stop_reason } = await (stream
        ? client.messages.stream(body).finalMessage()
        : client.messages.create(body));
      messages.push({ role: "assistant", content });
      if (stop_reason !== "tool_use") return content.find((block) => block.type === "text")?.text;
      const uses = content.filter((block) => block.type === "tool_use");
      messages.push({
        role: "user",
        content: uses.map(({ id, input }) => ({ type: "tool_result", tool_use_id: id, content: sum(input) })),
      });
    }
  });
};

const aiSdk =
  (modelAt: (settings: { baseURL: string; apiKey: string }) => ai.LanguageModel): Client =>
  (url, stream) => {
    const messages: ai.ModelMessage[] = [];
    const tools = {
      add: ai.tool({ description: add.description, inputSchema: ai.jsonSchema(parameters), execute: sum }),
    };
    const options = {
      model: modelAt({ baseURL: `${url}/v1`, apiKey }),
      system: SYSTEM,
      messages,
      tools,
      maxOutputTokens: 1000,
      maxRetries: 0,
      stopWhen: ai.stepCountIs(5),
    };
    return converse(async (content) => {
      messages.push({ role: "user", content });
      const result = stream ? ai.streamText(options) : await ai.generateText(options);
      messages.push(...(await result.response).messages);
      return result.text;
    });
  };

agents.setTracingDisabled(true);

const openAiAgents =
  (useResponses: boolean): Client =>
  (url, stream) => {
    const modelProvider = new agents.OpenAIProvider({ openAIClient: openAi(url), useResponses });
    const runner = new agents.Runner({ modelProvider, tracingDisabled: true });
    const tools = [agents.tool({ ...add, parameters, execute: sum })];
    const agent = new agents.Agent({ name: "adder", model, instructions: SYSTEM, tools });
    let history: agents.AgentInputItem[] = [];
    return converse(async (question) => {
      const input = [...history, agents.user(question)];
      const result = stream ? await runner.run(agent, input, { stream }) : await runner.run(agent, input);
      if ("completed" in result) await result.completed;
      history = result.history;
      return result.finalOutput;
    });
  };

export const CLIENTS: Record<string, Client> = {
  "openai Chat": openAiChat,
  "openai Responses": openAiResponses(false),
  "openai Responses with previous_response_id": openAiResponses(true),
  "@anthropic-ai/sdk": anthropicMessages,
  "ai Chat": aiSdk((settings) => createOpenAI(settings).chat(model)),
  "ai Responses": aiSdk((settings) => createOpenAI(settings).responses(model)),
  "ai Anthropic": aiSdk((settings) => createAnthropic(settings)(model)),
  "@openai/agents Chat": openAiAgents(false),
  "@openai/agents Responses": openAiAgents(true),
};
