// Added to JupyterLab's page by `cellcraft lab FILE`. It runs the cell that the command wrote, and
// no other, and lays the designer over the whole window.

const { notebook, cell } = JSON.parse(
  decodeURIComponent(document.getElementById("cellcraft-start").dataset.target),
);

function once(find) {
  return new Promise((resolve) => {
    const look = () => {
      const found = find();
      found ? resolve(found) : setTimeout(look, 100);
    };
    look();
  });
}

const app = await once(() => window.jupyterapp);
await app.restored;
const panel = await app.commands.execute("docmanager:open", { path: notebook });
await Promise.all([panel.context.ready, panel.sessionContext.ready]);
const first = panel.content.widgets[0];

if (first?.model.sharedModel.source === cell) {
  await once(() => panel.sessionContext.session?.kernel?.connectionStatus === "connected");
  // After a reload the designer is still in the kernel, perhaps with edits that no file has.
  const { kernel } = panel.sessionContext.session;
  const asked = { code: "", silent: true, user_expressions: { shown: "designer" } };
  const isOpen = (await kernel.requestExecute(asked).done).content.user_expressions.shown.status;
  const code = isOpen === "ok" ? "designer" : cell;
  const outputs = first.outputArea;
  outputs.model.trusted = true;
  outputs.future = kernel.requestExecute({ code }, false);
  await outputs.future.done;

  // The top layer is the one place that the notebook's containment does not clip.
  const host = await once(() => first.node.querySelector(".cc-host"));
  host.popover = "manual";
  host.showPopover();
  const leave = Object.assign(document.createElement("button"), {
    className: "cc-leave",
    popover: "manual",
    textContent: "Show the notebook",
    onclick() {
      host.removeAttribute("popover");
      leave.remove();
    },
  });
  document.body.append(leave);
  leave.showPopover();
  // When the cell is run again, or the kernel's designer is closed, the notebook is back.
  once(() => !host.isConnected).then(() => leave.remove());
}
