type Task = () => unknown;

/** Tasks that run one after another, so that fast typing sees each edit's selection. */
export class Turns {
  isBusy = false;
  private waiting: Task[] = [];

  constructor(private failed: (error: Error) => void) {}

  add(task: Task) {
    this.waiting.push(task);
    if (!this.isBusy) this.work();
  }

  /** Run something whose own tasks go before those that are waiting. */
  ahead<Result>(run: () => Result): Result {
    const later = this.waiting.splice(0);
    try {
      return run();
    } finally {
      this.waiting.push(...later);
    }
  }

  private async work() {
    this.isBusy = true;
    for (let task = this.waiting.shift(); task; task = this.waiting.shift()) {
      await Promise.resolve().then(task).catch(this.failed);
    }
    this.isBusy = false;
  }
}
