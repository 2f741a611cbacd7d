import type { VNode } from "preact";
import { useErrorBoundary, useLayoutEffect, useRef } from "preact/hooks";
import { AdaptersPage } from "../adapters/adapters-page.tsx";
import { ChatPage } from "../chat/chat-page.tsx";
import { FeedbackPage } from "../feedback/feedback-page.tsx";
import { UpdatePage } from "../feedback/update-page.tsx";
import { reasonOf } from "../lib/api.ts";
import { useAddress } from "../lib/router.ts";
import { server } from "../lib/server.ts";
import { useShared } from "../lib/shared.ts";
import { ComparePage } from "../runs/compare-page.tsx";
import { LessonPage } from "../runs/lesson-page.tsx";
import { RunPage } from "../runs/run-page.tsx";
import { RunsPage } from "../runs/runs-page.tsx";
import { LatestTokensPage, TokensPage } from "../tokens/tokens-page.tsx";
import { TracePage } from "../traces/trace-page.tsx";
import { TracesPage } from "../traces/traces-page.tsx";
import { Failed, Notice } from "../ui/states.tsx";
import { Sidebar } from "./sidebar.tsx";
import { SignIn } from "./sign-in.tsx";
import "./shell.css";

export function App(): VNode {
  const { error, locked } = useShared(server);
  return locked ? <SignIn refusal={error} /> : <Shell />;
}

function Shell(): VNode {
  const { pathname } = useAddress();
  const [, view = "", id = ""] = pathname.split("/");
  const main = useRef<HTMLElement>(null);
  const shown = useRef(pathname);
  useLayoutEffect(() => {
    // As after loading a page, the keyboard starts again from the top of what is new.
    if (shown.current !== pathname) main.current?.focus({ preventScroll: true });
    shown.current = pathname;
  }, [pathname]);
  return (
    <div class="app">
      <a class="skip button" href="#main">
        Skip to the content
      </a>
      <Sidebar view={view} />
      <main id="main" ref={main} tabIndex={-1}>
        <Offline />
        <Guarded key={pathname} view={view} id={id} />
      </main>
    </div>
  );
}

function Offline(): VNode | null {
  const { state, error } = useShared(server);
  return state && error ? (
    <div class="offline">
      <Notice tone="bad">{error}</Notice>
    </div>
  ) : null;
}

interface Route {
  view: string;
  id: string;
}

/** A record that one view cannot draw leaves the rest of the application working. */
function Guarded(route: Route): VNode {
  const [error, retry] = useErrorBoundary();
  return error ? (
    <div class="page">
      <Failed error={reasonOf(error)} retry={retry} />
    </div>
  ) : (
    <View {...route} />
  );
}

function View({ view, id: escaped }: Route): VNode {
  const id = decodeURIComponent(escaped);
  switch (view) {
    case "traces":
      return id ? <TracePage id={id} /> : <TracesPage />;
    case "tokens":
      return id ? <TokensPage id={id} /> : <LatestTokensPage />;
    case "feedback":
      return id ? <UpdatePage id={id} /> : <FeedbackPage />;
    case "runs":
      return id ? <RunPage id={id} /> : <RunsPage />;
    case "lessons":
      return id ? <LessonPage id={id} /> : <RunsPage />;
    case "compare":
      return <ComparePage />;
    case "adapters":
      return <AdaptersPage name={id} />;
    default:
      return <ChatPage />;
  }
}
