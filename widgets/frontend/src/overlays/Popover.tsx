import { type ReactNode, useLayoutEffect, useRef } from "react";
import { useEditor } from "../editor/editor";

export type Anchor = { clientX: number; clientY: number };

type Props = { label: string; near?: Anchor; className?: string; children: ReactNode };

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
          if (event.key !== "Escape") return;
          event.preventDefault();
          editor.dismiss();
        }}
      >
        {children}
      </div>
    </div>
  );
}
