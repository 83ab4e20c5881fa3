import { useEditor, useView } from "../editor/editor";

const SHOWN_TEMPLATES = 4;

export function Welcome() {
  const editor = useEditor();
  const templates = useView((view) => view.shared.templates);
  const paletteOpen = useView((view) => view.paletteOpen);
  return (
    <div className="cc-welcome">
      <h3>Build a network</h3>
      <p>
        {paletteOpen
          ? "Drag a layer from the palette onto the wire, or click here and type its name"
          : "Click here and type a layer's name"}
        , such as <kbd>dense 10</kbd>. <kbd>?</kbd> lists every key.
      </p>
      <p>Or begin with a template:</p>
      <div>
        {templates.slice(0, SHOWN_TEMPLATES).map(({ key, name, help }) => (
          <button
            type="button"
            className="cc-button"
            key={key}
            title={help}
            onClick={() => {
              editor.focus();
              editor.send("template", { key });
            }}
          >
            {name}
          </button>
        ))}
      </div>
    </div>
  );
}
