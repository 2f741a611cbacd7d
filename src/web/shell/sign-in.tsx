import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { signIn } from "../lib/server.ts";
import logo from "../logo.svg";
import { Command } from "../ui/command.tsx";
import { Notice } from "../ui/states.tsx";

export function SignIn({ refusal }: { refusal: string | undefined }): VNode {
  const [key, setKey] = useState("");
  function send(event: Event): void {
    event.preventDefault();
    signIn(key.trim());
  }
  return (
    <main class="sign-in">
      <form class="card stack" onSubmit={send}>
        <img src={logo} alt="" width={40} height={40} />
        <h1>Sign in to Turnloom</h1>
        <label>
          Admin key
          <input
            type="password"
            autocomplete="current-password"
            placeholder="tl-key-…"
            required
            value={key}
            onInput={(event) => setKey(event.currentTarget.value)}
          />
        </label>
        {refusal && <Notice tone="bad">{refusal}</Notice>}
        <button type="submit" class="primary">
          Sign in
        </button>
        <p class="muted small">Only this tab keeps the key. To make one, run this where the server runs:</p>
        <Command>turnloom keys create me --scope admin</Command>
      </form>
    </main>
  );
}
