import { useEffect, useRef, useState } from "react";
import { GONE } from "../editor/connection";
import { useEditor, useView } from "../editor/editor";
import { WhatIfBanner } from "../inside/WhatIf";
import { CommandButton } from "./CommandButton";

const KERNEL_NOTICES = {
  ready: "",
  working: "",
  busy: "The kernel is busy. Your edits apply as soon as it is free.",
  gone: GONE,
};

function OfferOfLayers() {
  const editor = useEditor();
  const { imported, picture } = useView((view) => view.shared.outline);
  const network = picture.split(" ")[0];
  const [declined, setDeclined] = useState<string>();
  if (!imported || declined === network) return null;
  const decline = () => {
    editor.focus();
    setDeclined(network);
  };
  return (
    <p className="cc-banner">
      <span>These are a file's operators. As layers, they can be resized, and form blocks.</span>
      <CommandButton id="asLayers" labelled />
      <button type="button" className="cc-button" onClick={decline}>
        Keep the operators
      </button>
    </p>
  );
}

export function Banners() {
  const editor = useEditor();
  const kernel = useView((view) => view.kernel);
  const { notice, remedies, state } = useView((view) => view.shared.file);
  return (
    <div className="cc-banners" role="status">
      {notice && (
        <p className="cc-banner" data-grave={state === "conflict" || state === "failed"}>
          <span>{notice}</span>
          {remedies.map(({ label, choice }) => (
            <button
              type="button"
              className="cc-button"
              key={choice}
              onClick={() => {
                editor.focus();
                editor.send("resolve", { choice });
              }}
            >
              {label}
            </button>
          ))}
        </p>
      )}
      <OfferOfLayers />
      <WhatIfBanner />
      {KERNEL_NOTICES[kernel] && (
        <p className="cc-banner cc-floating" data-grave={kernel === "gone"}>
          {KERNEL_NOTICES[kernel]}
        </p>
      )}
    </div>
  );
}

/** It stays for as long as it takes to read, and while the pointer rests on it. */
export function Toast() {
  const editor = useEditor();
  const toast = useView((view) => view.toast);
  const element = useRef<HTMLParagraphElement>(null);
  useEffect(() => {
    if (!toast) return;
    const leave = () => element.current?.matches(":hover") || editor.set({ toast: null });
    const timer = setInterval(leave, Math.min(2500 + 40 * toast.message.length, 12_000));
    return () => clearInterval(timer);
  }, [editor, toast]);
  return (
    <div role="alert">
      {toast && (
        <p ref={element} className="cc-toast" data-failed={toast.failed}>
          {toast.message}
        </p>
      )}
    </div>
  );
}
