import { useView } from "../editor/editor";
import { Dashboard } from "../training/Training";

/** A page's Training tab: how the run went, and its curves. */
export function Curves() {
  const message = useView((view) => view.shared.training.message);
  return (
    <div className="cc-training">
      <div className="cc-run">
        <header>
          <output aria-label="Training status">{message}</output>
        </header>
        <Dashboard />
      </div>
    </div>
  );
}
