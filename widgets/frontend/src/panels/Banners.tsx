import { useEffect } from "react";
import { GONE } from "../editor/connection";
import { useEditor, useView } from "../editor/editor";

const KERNEL_NOTICES = {
  ready: "",
  working: "",
  busy: "The kernel is busy. Your edits apply as soon as it is free.",
  gone: GONE,
};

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
      {KERNEL_NOTICES[kernel] && (
        <p className="cc-banner cc-floating" data-grave={kernel === "gone"}>
          {KERNEL_NOTICES[kernel]}
        </p>
      )}
    </div>
  );
}

export function Toast() {
  const editor = useEditor();
  const toast = useView((view) => view.toast);
  useEffect(() => {
    if (!toast) return;
    const timer = setTimeout(() => editor.set({ toast: null }), 3000 + 50 * toast.message.length);
    return () => clearTimeout(timer);
  }, [editor, toast]);
  return (
    <div role="alert">
      {toast && (
        <p className="cc-toast" data-failed={toast.failed}>
          {toast.message}
        </p>
      )}
    </div>
  );
}
