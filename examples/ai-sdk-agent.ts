// An agent on the Vercel AI SDK. It needs: npm install ai @ai-sdk/openai
//   turnloom eval examples/ai-sdk-agent.ts
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, tool } from "ai";
import { defineEnv, z } from "turnloom";

const stock: Record<string, number> = { bolts: 412, nuts: 87, washers: 1290, hinges: 36, screws: 755 };

export default defineEnv({
  name: "stock",
  tasks: Object.entries(stock).map(([item, count]) => ({ id: item, item, count })),
  settings: { maxTokens: 100 },

  // The base URL and the key are all that ties the SDK to Turnloom.
  async agent({ task, baseURL, apiKey, model, signal }) {
    const { text } = await generateText({
      model: createOpenAI({ baseURL, apiKey }).chat(model),
      prompt: `How many ${task.item} are in stock?`,
      tools: {
        countStock: tool({
          description: "Gives the number of an item in stock.",
          inputSchema: z.object({ item: z.string() }),
          execute: ({ item }) => stock[item.toLowerCase()] ?? `The items are: ${Object.keys(stock).join(", ")}.`,
        }),
      },
      stopWhen: stepCountIs(4),
      abortSignal: signal,
    });
    return text;
  },

  rewards: { correct: ({ task, answer }) => new RegExp(`\\b${task.count}\\b`).test(answer.replaceAll(",", "")) },
  metrics: { toolCalls: ({ messages }) => messages.filter(({ role }) => role === "tool").length },
});
