/** The variables that point a command's SDKs at a gateway. `url` is the part before `/v1`. */
export function agentEnvironment(url: string, key: string): Record<string, string> {
  return {
    TURNLOOM_URL: url,
    OPENAI_BASE_URL: `${url}/v1`,
    // LiteLLM, LangChain and others read the older name.
    OPENAI_API_BASE: `${url}/v1`,
    OPENAI_API_KEY: key,
    // Anthropic's SDKs add /v1 themselves.
    ANTHROPIC_BASE_URL: url,
    ANTHROPIC_API_KEY: key,
    // Otherwise the OpenAI Agents SDK sends each conversation to OpenAI, whatever the base URL.
    OPENAI_AGENTS_DISABLE_TRACING: "1",
  };
}
