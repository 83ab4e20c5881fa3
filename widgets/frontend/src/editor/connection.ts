import type { AnyModel } from "@anywidget/types";
import type { Actions, Parts, Tables } from "../protocol";
import { watchKernel } from "./host";
import type { View } from "./store";

const WORKING_AFTER_MS = 200;
const BUSY_AFTER_MS = 2000;
export const GONE = "The kernel that held this design is gone. Run the cell again to go on.";

export type Action = keyof Actions;
export type Arguments<Name extends Action> = Actions[Name][0];
export type Answer<Name extends Action> = Actions[Name][1];

type Patch = {
  type: "patch";
  serial: number;
  values: Partial<Parts>;
  /** Null removes an entry. */
  tables: { [Name in keyof Tables]?: Record<string, Tables[Name][string] | null> };
};
type Reply = { type: "reply"; id: string; result?: unknown; error?: string };
type Received<Result> = { result: Result; buffers: DataView[] };
type Waiter = { resolve(received: Received<unknown>): void; reject(error: Error): void };

function patched(state: Parts, patch: Patch): Parts {
  const next = { ...state, ...patch.values };
  for (const [name, changes] of Object.entries(patch.tables)) {
    const table: Record<string, unknown> = { ...state[name as keyof Tables] };
    for (const [key, value] of Object.entries(changes)) {
      if (value === null) delete table[key];
      else table[key] = value;
    }
    Object.assign(next, { [name]: table });
  }
  return next;
}

/** One view's line to Python: requests go out, and replies and patches of the state come back. */
export class Connection {
  onState: (state: Parts) => void = () => {};
  onKernel: (kernel: View["kernel"]) => void = () => {};
  private known: { serial: number; state: Parts } | null = null;
  private isCatchingUp = false;
  private early: Patch[] = [];
  private waiters = new Map<string, Waiter>();
  private timers: number[] = [];
  private gone = false;
  /** Replies reach every view of the widget, so each view marks its requests. */
  private view = Math.random().toString(36).slice(2);
  private count = 0;

  constructor(
    private model: AnyModel,
    signal: AbortSignal,
  ) {
    const receive = (message: Patch | Reply, buffers: DataView[]) => {
      if (message.type === "patch") this.receivePatch(message);
      else this.receiveReply(message, buffers);
    };
    model.on("msg:custom", receive);
    signal.addEventListener("abort", () => model.off("msg:custom", receive));
    watchKernel(model, signal, { lost: () => this.lose(), reconnected: () => this.catchUp() });
  }

  /** What this view shows: the shared state, with its own picture if it has stepped inside. */
  get state(): Parts {
    const state = this.known?.state as Parts;
    return { ...state, ...state.insides[this.view] };
  }

  /** Ask for the whole state: when the view mounts, and whenever it may have missed a patch. */
  async synchronise() {
    this.isCatchingUp = true;
    const { result: known } = await this.request("state", {});
    this.known = known;
    this.isCatchingUp = false;
    this.onState(this.state);
    for (const patch of this.early.splice(0)) this.receivePatch(patch);
  }

  request<Name extends Action>(
    action: Name,
    args: Arguments<Name>,
    buffers: ArrayBuffer[] = [],
  ): Promise<Received<Answer<Name>>> {
    if (this.gone) return Promise.reject(new Error(GONE));
    const id = `${this.view}-${this.count++}`;
    return new Promise((resolve, reject) => {
      this.model.send({ id, view: this.view, action, arguments: args }, undefined, buffers);
      this.waiters.set(id, { resolve, reject } as Waiter);
      if (this.waiters.size === 1) this.restartTimers();
    });
  }

  /** This fails only once the kernel is gone, which the view says already. */
  private catchUp() {
    if (this.known && !this.isCatchingUp) this.synchronise().catch(() => {});
  }

  private receivePatch(patch: Patch) {
    if (!this.known || this.isCatchingUp || patch.serial > this.known.serial + 1) {
      this.early.push(patch);
      this.catchUp();
    } else if (patch.serial > this.known.serial) {
      this.known = { serial: patch.serial, state: patched(this.known.state, patch) };
      this.onState(this.state);
    }
  }

  private receiveReply({ id, result, error }: Reply, buffers: DataView[]) {
    const waiter = this.waiters.get(id);
    if (!waiter) return;
    this.waiters.delete(id);
    this.restartTimers();
    if (error === undefined) waiter.resolve({ result, buffers });
    else waiter.reject(new Error(error));
  }

  private restartTimers() {
    for (const timer of this.timers.splice(0)) clearTimeout(timer);
    this.onKernel(this.gone ? "gone" : "ready");
    if (this.waiters.size === 0) return;
    this.timers = [
      setTimeout(() => this.onKernel("working"), WORKING_AFTER_MS),
      setTimeout(() => this.onKernel("busy"), BUSY_AFTER_MS),
    ];
  }

  private lose() {
    this.gone = true;
    for (const waiter of this.waiters.values()) waiter.reject(new Error(GONE));
    this.waiters.clear();
    this.restartTimers();
  }
}
