import { useEffect, useState } from "react";
import { type Editor, useEditor } from "../editor/editor";
import { download } from "../editor/host";
import type { ExportChoice, ExportComparison } from "../protocol";
import { Dialog } from "./Dialog";

const PRECISIONS = ["float32", "float16", "int8"] as const;
type Precision = (typeof PRECISIONS)[number];
type Options = { opset: number | null; precision: Precision };
type Props = { choice: ExportChoice; stem?: string };

const USUAL: Options = { opset: null, precision: "float32" };

/** The size and the test score of the file in float32, and in the precision that is chosen. */
function Comparison({ label, opset, precision }: Options & { label: string }) {
  const editor = useEditor();
  const [found, setFound] = useState<ExportComparison | Error | null>(null);
  useEffect(() => {
    editor.ask("compare_export", { label, opset, precision }).then(setFound, setFound);
  }, [editor, label, opset, precision]);

  if (!found) {
    return (
      <p className="cc-quiet" role="status">
        <i className="cc-spinner" />
        Measuring…
      </p>
    );
  }
  if (found instanceof Error) {
    return (
      <p className="cc-refusal" role="alert">
        {found.message}
      </p>
    );
  }
  return (
    <>
      <table className="cc-table" aria-label="Before and after">
        <thead>
          <tr>
            <th>Weights</th>
            <th>Size</th>
            {found.score && <th>Test {found.score}</th>}
          </tr>
        </thead>
        <tbody>
          {found.rows.map((row) => (
            <tr key={row.precision}>
              <td>{row.precision}</td>
              <td>{row.size}</td>
              {found.score && <td>{row.score}</td>}
            </tr>
          ))}
        </tbody>
      </table>
      {found.note && <p className="cc-quiet">{found.note}</p>}
    </>
  );
}

function dialogProps(editor: Editor, { choice, stem }: Props, options: Options) {
  const { label, suffix } = choice;
  const save = (replace: boolean) => (name: string) =>
    editor.edit("export", { label, name, replace, ...options });
  const fetchFiles = async (name: string) => {
    const request = { label, name, ...options };
    const { result, buffers } = await editor.connection.request("download", request);
    for (const [index, content] of buffers.entries())
      download(result.names[index] ?? name, content);
    editor.say(result.message);
  };
  return {
    title: `Export: ${label}`,
    explanation: "Save writes beside the notebook, and Download to this computer.",
    label: "File name",
    initial: `${stem}${suffix}`,
    actions: { Save: save(false), Download: fetchFiles },
    lastResort: { when: /already exists/, label: "Replace", run: save(true) },
  };
}

/** Asks for an export's file name, and for an ONNX model its precision and opset. */
export function ExportDialog(props: Props) {
  const editor = useEditor();
  const [options, setOptions] = useState(USUAL);
  const { label, opsets } = props.choice;
  return (
    <Dialog {...dialogProps(editor, props, options)}>
      {opsets.length > 0 && (
        <div className="cc-export-options">
          <label>
            Weights
            <select
              value={options.precision}
              onChange={({ target }) =>
                setOptions({ ...options, precision: target.value as Precision })
              }
            >
              {PRECISIONS.map((precision) => (
                <option key={precision}>{precision}</option>
              ))}
            </select>
          </label>
          <label>
            Opset
            <select
              value={options.opset ?? ""}
              onChange={({ target }) =>
                setOptions({ ...options, opset: Number(target.value) || null })
              }
            >
              <option value="">Automatic</option>
              {opsets.map((opset) => (
                <option key={opset}>{opset}</option>
              ))}
            </select>
          </label>
          {options.precision !== USUAL.precision && (
            <Comparison key={JSON.stringify(options)} label={label} {...options} />
          )}
        </div>
      )}
    </Dialog>
  );
}

ExportDialog.answer = (editor: Editor, props: Props, text: string) =>
  Dialog.answer(editor, dialogProps(editor, props, USUAL), text);
