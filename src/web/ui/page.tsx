import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";

interface PageProps {
  title: string;
  /** The list that this page is one item of. */
  back?: { label: string; href: string };
  lead?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Page({ title, back, lead, actions, children }: PageProps): VNode {
  useEffect(() => {
    document.title = `${title} · Turnloom`;
  }, [title]);
  return (
    <div class="page">
      <header class="page-head">
        <div class="page-title">
          {back && (
            <a class="back" href={back.href}>
              ← {back.label}
            </a>
          )}
          <h1 class="clip">{title}</h1>
          {lead && <div class="lead">{lead}</div>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </header>
      {children}
    </div>
  );
}

interface SectionProps {
  title: string;
  note?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Section({ title, note, actions, children }: SectionProps): VNode {
  return (
    <section class="section">
      <header class="row spread">
        <div>
          <h2>{title}</h2>
          {note && <p class="muted small">{note}</p>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </header>
      {children}
    </section>
  );
}
