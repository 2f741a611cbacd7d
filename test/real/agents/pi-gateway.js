// A pi extension that adds the gateway as a provider: turnloom run -- pi -e pi-gateway.js --model turnloom/chat
const url = process.env.TURNLOOM_URL;

const MODEL = {
  reasoning: true,
  input: ["text"],
  // pi compacts its history as it nears this length. Set it to your model's.
  contextWindow: 128000,
  maxTokens: 4096,
  cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
};

export default function (pi) {
  pi.registerProvider("turnloom", {
    baseUrl: `${url}/v1`,
    apiKey: "any",
    models: [
      { ...MODEL, id: "chat", name: "Chat Completions", api: "openai-completions" },
      { ...MODEL, id: "responses", name: "Responses", api: "openai-responses" },
      { ...MODEL, id: "messages", name: "Anthropic Messages", api: "anthropic-messages", baseUrl: url },
    ],
  });
}
