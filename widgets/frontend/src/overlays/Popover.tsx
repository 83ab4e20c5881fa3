import { type ReactNode, useLayoutEffect, useRef } from "react";
import { useEditor } from "../editor/editor";
import { scopeOf } from "../editor/host";

export type Anchor = { clientX: number; clientY: number };

type Props = { label: string; near?: Anchor; className?: string; children: ReactNode };

/** Move the focus through a sheet's commands, as in any menu. False if the key does not. */
function moveAmongCommands(sheet: HTMLElement, key: string) {
  const rows = [...sheet.querySelectorAll<HTMLElement>("button.cc-command")];
  const at = rows.indexOf(scopeOf(sheet).activeElement as HTMLElement);
  const to = { ArrowDown: at + 1, ArrowUp: Math.max(at, 0) - 1, Home: 0, End: -1 }[key];
  if (to === undefined || rows.length === 0) return false;
  rows.at(to % rows.length)?.focus();
  return true;
}

/** A sheet over the designer that takes the focus, and closes on Escape or a click outside. */
export function Popover({ label, near, className = "", children }: Props) {
  const editor = useEditor();
  const sheet = useRef<HTMLDivElement>(null);

  useLayoutEffect(() => {
    const element = sheet.current;
    if (!element?.parentElement) return;
    if (near) {
      const { x, y, width, height } = element.parentElement.getBoundingClientRect();
      const within = (at: number, room: number) => `${Math.max(8, Math.min(at, room - 8))}px`;
      element.style.position = "absolute";
      element.style.left = within(near.clientX - x, width - element.offsetWidth);
      element.style.top = within(near.clientY - y, height - element.offsetHeight);
    }
    (element.querySelector("input") ?? element).focus({ preventScroll: true });
  }, [near]);

  return (
    <div
      className="cc-backdrop"
      onPointerDown={(event) => {
        if (event.target !== event.currentTarget) return;
        event.preventDefault();
        editor.dismiss();
      }}
    >
      <div
        ref={sheet}
        className={`cc-popover ${className}`}
        role="dialog"
        aria-label={label}
        tabIndex={-1}
        onKeyDown={(event) => {
          if (event.key === "Escape") editor.dismiss();
          else if (!moveAmongCommands(event.currentTarget, event.key)) return;
          event.preventDefault();
        }}
      >
        {children}
      </div>
    </div>
  );
}
