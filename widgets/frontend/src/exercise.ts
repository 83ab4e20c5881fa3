/** The panel under an exercise's canvas. Python has escaped the text in its HTML. */

import type { Render } from "@anywidget/types";

const render: Render = ({ model, el }) => {
  const task = document.createElement("p");
  const feedback = document.createElement("div");
  const button = document.createElement("button");
  const show = () => {
    task.innerHTML = model.get("task");
    feedback.innerHTML = model.get("feedback");
    button.textContent = model.get("is_checking") ? "Checking…" : "Check";
  };
  button.onclick = () => {
    model.set("requests", model.get("requests") + 1);
    model.save_changes();
  };
  feedback.role = "status";
  el.classList.add("cellcraft-exercise", "mathjax_ignore");
  el.replaceChildren(task, feedback, button);
  show();
  const traits = ["change:feedback", "change:is_checking"];
  for (const trait of traits) model.on(trait, show);
  return () => {
    for (const trait of traits) model.off(trait, show);
  };
};

export default { render };
