import type { AnyModel } from "@anywidget/types";
import { createContext, type ReactNode, useContext, useEffect, useState } from "react";
import { flushSync } from "react-dom";
import { useStore } from "zustand";
import { Camera } from "../canvas/camera";
import type { Card, Outcome } from "../protocol";
import type { Action, Answer, Arguments, Connection } from "./connection";
import type { Store, View } from "./store";
import { Turns } from "./turns";

/** The actions that answer with nothing but what to select and what to say. */
type Edit = { [Name in Action]: Answer<Name> extends Outcome | null ? Name : never }[Action];

/** One view of the designer: its state, and the verbs that every control is built from. */
export class Editor {
  readonly camera = new Camera(this);
  readonly turns = new Turns((error) => this.say(error.message, true));

  constructor(
    readonly model: AnyModel,
    readonly element: HTMLElement,
    readonly connection: Connection,
    readonly store: Store,
  ) {}

  get view() {
    return this.store.getState();
  }

  get shared() {
    return this.view.shared;
  }

  get selected(): Card[] {
    return this.view.selection.flatMap((id) => this.shared.cards[id] ?? []);
  }

  set(changes: Partial<View>) {
    this.store.setState(changes);
  }

  select(selection: string[], selectedWires: string[] = []) {
    this.set({ selection, selectedWires, editing: false });
  }

  say(message: string, failed = false) {
    this.set({ toast: { message, failed } });
  }

  /** Run after everything asked for so far. */
  inTurn(task: () => unknown) {
    this.turns.add(task);
  }

  /** As `inTurn`, but without waiting for a kernel that is busy. */
  soon(task: () => void) {
    if (this.view.kernel === "busy") task();
    else this.inTurn(task);
  }

  async ask<Name extends Action>(name: Name, args: Arguments<Name>) {
    return (await this.connection.request(name, args)).result;
  }

  /** Rejects with Python's reason if the edit is refused. */
  async edit<Name extends Edit>(name: Name, args: Arguments<Name>, buffers?: ArrayBuffer[]) {
    const { result } = await this.connection.request(name, args, buffers);
    const { select, message } = (result ?? {}) as Partial<Outcome>;
    if (select) {
      this.select(select);
      if (select[0]) this.camera.reveal(select[0]);
    }
    if (message) this.say(message);
  }

  /** Make an edit in its turn, and show the reason if it is refused. */
  send<Name extends Edit>(name: Name, args: Arguments<Name>) {
    this.inTurn(() => this.edit(name, args));
  }

  /** Drawn at once, so that the very next key already goes to it. */
  show(overlay: ReactNode) {
    flushSync(() => this.set({ overlay }));
  }

  dismiss() {
    this.set({ overlay: null });
    this.focus();
  }

  focus() {
    this.element.querySelector<HTMLElement>(".cc-canvas")?.focus({ preventScroll: true });
  }
}

export const EditorContext = createContext<Editor | null>(null);

export function useEditor() {
  return useContext(EditorContext) as Editor;
}

export function useView<Part>(select: (view: View) => Part) {
  return useStore(useEditor().store, select);
}

/** Python's answer to a question, asked again after every edit. The last answer stays meanwhile. */
export function useAnswer<Name extends Action>(
  name: Name,
  args: Arguments<Name>,
  occasion?: unknown,
) {
  const editor = useEditor();
  const revision = useView((view) => view.shared.outline.revision);
  const question = JSON.stringify(args);
  const [state, setState] = useState<{ answer?: Answer<Name>; error?: string }>({});
  // biome-ignore lint/correctness/useExhaustiveDependencies: a new revision has a new answer
  useEffect(() => {
    let current = true;
    editor.ask(name, JSON.parse(question)).then(
      (answer) => current && setState({ answer }),
      (error: Error) => current && setState({ error: error.message }),
    );
    return () => {
      current = false;
    };
  }, [editor, name, question, revision, occasion]);
  return state;
}
