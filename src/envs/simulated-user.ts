import { type Message, textOf } from "../trace/message.ts";
import type { Episode } from "./episode.ts";

const DONE = "[DONE]";

/**
 * A model that plays the user, for an environment's `user`. It speaks as the agent named `user`, so it has its own
 * trace and no reward, and `agents: { user: { model } }` gives it another model. It never sees tool calls or results.
 *
 * @example
 * user: simulatedUser({ instructions: (task) => `You want a refund for order ${task.order}.`, maxReplies: 3 })
 */
export function simulatedUser<Task, State, Data>(options: {
  instructions(task: Task): string;
  /** 5 by default. */
  maxReplies?: number;
}): (messages: Message[], episode: Episode<Task, State, Data>) => Promise<string | undefined> {
  const histories = new WeakMap<object, Message[]>();

  function opening(task: Task, messages: Message[]): Message {
    const said = messages.filter(({ role }) => role === "user").map(textOf);
    const content = [
      `You are a person writing to an assistant. ${options.instructions(task)}`,
      `You began by saying: ${JSON.stringify(said.join("\n"))}`,
      `Write only your next message. Once you need nothing more, write ${DONE} and nothing else.`,
    ].join("\n");
    return { role: "system", content };
  }

  return async (messages, episode) => {
    const history = histories.get(episode) ?? [opening(episode.task, messages)];
    histories.set(episode, history);
    if (history.filter(({ role }) => role === "assistant").length >= (options.maxReplies ?? 5)) return undefined;
    history.push({ role: "user", content: textOf(messages.at(-1)!) });
    const { message } = await episode.agent("user").chat(history);
    history.push(message);
    return textOf(message).includes(DONE) ? undefined : textOf(message);
  };
}
