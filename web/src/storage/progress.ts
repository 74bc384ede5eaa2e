// Sums the progress of several files for one callback.

/** Told the bytes that are stored and the bytes in all, over every file of a model. */
export type DownloadProgressCallback = (progress: { loaded: number; total: number }) => unknown;

/** Chunks come by the thousand a second, so a report waits for one of these to pass. */
const REPORT_MILLISECONDS = 100;
const REPORT_SHARE = 0.002;

export class Progress {
  readonly #callback: DownloadProgressCallback | undefined;
  readonly #files = new Map<string, { loaded: number; total: number }>();
  #reported = { loaded: -1, total: -1, time: -Infinity };
  #failure: unknown;

  constructor(callback: DownloadProgressCallback | undefined) {
    this.#callback = callback;
  }

  /** Notes how far a file is, without a report. A total of 0 is unknown. A file that starts again keeps its count. */
  note(url: string, loaded: number, total: number): void {
    const before = this.#files.get(url) ?? { loaded, total };
    const most = Math.max(loaded, before.loaded);
    this.#files.set(url, { loaded: most, total: Math.max(most, total || before.total) });
  }

  totalOf(url: string): number {
    return this.#files.get(url)?.total ?? 0;
  }

  /** The callback for one of the files. */
  of(url: string): DownloadProgressCallback {
    return ({ loaded, total }) => {
      this.note(url, loaded, total);
      const { loaded: before, time } = this.#reported;
      const sum = this.#sum();
      const isDue = performance.now() - time >= REPORT_MILLISECONDS || sum.loaded - before >= sum.total * REPORT_SHARE;
      if (isDue) this.report();
    };
  }

  /** Reports now, unless nothing has changed. */
  report(): void {
    const sum = this.#sum();
    if (sum.loaded === this.#reported.loaded && sum.total === this.#reported.total) return;
    this.#reported = { ...sum, time: performance.now() };
    try {
      this.#callback?.(sum);
    } catch (thrown) {
      this.#failure = thrown;
      throw thrown;
    }
  }

  /** Whether this is what the callback threw. */
  threw(thrown: unknown): boolean {
    return thrown === this.#failure;
  }

  #sum(): { loaded: number; total: number } {
    const sum = { loaded: 0, total: 0 };
    for (const { loaded, total } of this.#files.values()) {
      sum.loaded += loaded;
      sum.total += total;
    }
    return sum;
  }
}
