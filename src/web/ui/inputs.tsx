import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { reasonOf } from "../lib/api.ts";
import { Icon, type IconName } from "./icon.tsx";

interface ChoiceProps {
  label: string;
  value: string;
  /** Each value, and its name. */
  options: readonly (readonly [string, string])[];
  onChange(value: string): void;
}

export function Select({ label, value, options, onChange }: ChoiceProps): VNode {
  return (
    <label class="select">
      <span>{label}</span>
      <select value={value} onChange={(event) => onChange(event.currentTarget.value)}>
        {options.map(([option, name]) => (
          <option key={option} value={option}>
            {name}
          </option>
        ))}
      </select>
    </label>
  );
}

export function Segmented({ label, value, options, onChange }: ChoiceProps): VNode {
  return (
    <fieldset class="segmented" aria-label={label}>
      {options.map(([option, name]) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {name}
        </button>
      ))}
    </fieldset>
  );
}

interface ActionProps {
  run(): Promise<unknown>;
  icon?: IconName;
  /** For a screen reader, where several buttons have the same words. */
  label?: string;
  children: ComponentChildren;
}

/** A button that asks the server for something, once at a time, and says why if that fails. */
export function Action({ run, icon, label, children }: ActionProps): VNode {
  const [{ busy, error }, setState] = useState<{ busy?: boolean; error?: string }>({});
  function press(): void {
    if (busy) return;
    setState({ busy: true });
    run().then(
      () => setState({}),
      (thrown) => setState({ error: reasonOf(thrown) }),
    );
  }
  return (
    <>
      <button type="button" aria-disabled={busy} aria-label={label} onClick={press}>
        {icon && <Icon name={icon} />}
        {children}
      </button>
      {error && (
        <span class="bad-text small" role="alert">
          {error}
        </span>
      )}
    </>
  );
}

interface LineFormProps {
  label: string;
  placeholder: string;
  initial?: string;
  submit: string;
  primary?: boolean;
  onSubmit(text: string): void;
}

/** One line of text and its button. */
export function LineForm({ label, placeholder, initial = "", submit, primary, onSubmit }: LineFormProps): VNode {
  const [text, setText] = useState(initial);
  function send(event: Event): void {
    event.preventDefault();
    if (text.trim()) onSubmit(text.trim());
    setText("");
  }
  return (
    <form class="line-form" onSubmit={send}>
      <input
        aria-label={label}
        placeholder={placeholder}
        required
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      <button type="submit" class={primary ? "primary" : undefined}>
        {submit}
      </button>
    </form>
  );
}
