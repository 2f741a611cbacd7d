/** Runs asynchronous jobs one at a time, in the order they were asked for. */
export class Turns {
  #last: Promise<void> = Promise.resolve();

  take<Result>(job: () => Promise<Result>): Promise<Result> {
    const turn = this.#last.then(job);
    const forget = (): void => {};
    this.#last = turn.then(forget, forget);
    return turn;
  }
}
