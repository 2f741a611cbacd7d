import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { ServerState } from "../../server/dashboard/dashboard.ts";
import { useQuery } from "../lib/router.ts";
import { refreshServer, server } from "../lib/server.ts";
import { useShared } from "../lib/shared.ts";
import { Icon } from "../ui/icon.tsx";
import { Page } from "../ui/page.tsx";
import { Failed, Loading } from "../ui/states.tsx";
import { Composer } from "./composer.tsx";
import { conversation, say, startOver } from "./conversation.ts";
import { ModelPicker } from "./model-picker.tsx";
import { TurnView } from "./turn-view.tsx";
import { Welcome } from "./welcome.tsx";
import "./chat.css";

/** Within this of the end, the page follows a reply as it grows. */
const FOLLOW_PIXELS = 160;

export function ChatPage(): VNode {
  const { state, error } = useShared(server);
  if (state) return <Chat state={state} />;
  return <Page title="Chat">{error ? <Failed error={error} retry={refreshServer} /> : <Loading />}</Page>;
}

function Chat({ state }: { state: ServerState }): VNode {
  const { turns } = useShared(conversation);
  const model = useQuery().model ?? state.models[0] ?? "";
  useFollowing(turns.length);
  const actions = (
    <>
      <ModelPicker state={state} model={model} />
      {turns.length > 0 && (
        <button type="button" onClick={startOver}>
          <Icon name="plus" />
          New chat
        </button>
      )}
    </>
  );
  return (
    <div class="chat">
      <Page title="Chat" actions={actions}>
        <div class="turns">
          {turns.length === 0 && <Welcome state={state} ask={(text) => say(text, model)} />}
          {turns.map((turn, index) => (
            <TurnView key={index} turn={turn} isLast={index === turns.length - 1} state={state} />
          ))}
        </div>
        <Composer onSend={(text) => say(text, model)} stop={turns.at(-1)?.reply.stop} />
      </Page>
    </div>
  );
}

function useFollowing(turns: number): void {
  const last = useRef({ turns, height: 0 });
  useLayoutEffect(() => {
    const height = document.documentElement.scrollHeight;
    const wasAtEnd = scrollY + innerHeight > last.current.height - FOLLOW_PIXELS;
    if (turns > last.current.turns || (turns > 0 && wasAtEnd && height > last.current.height)) scrollTo(0, height);
    last.current = { turns, height };
  });
}
