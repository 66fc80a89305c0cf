// Requests to the server. Aborting one stops its work there. Paths are relative, so they carry the token.

export class Problem extends Error {
  /** `kind` is the class of the server's error. */
  constructor(message, kind) {
    super(message);
    this.kind = kind;
  }
}

async function request(url, options) {
  const response = await fetch(url, options).catch((error) => {
    throw options.signal?.aborted
      ? error
      : new Problem("The viewer cannot be reached. Is ferrosql view still running?");
  });
  if (response.ok) return response;
  const { error, kind } = await response.json();
  throw new Problem(error, kind);
}

export const json = async (url, signal) => (await request(url, { signal })).json();

export const content = async (url, signal) => (await request(url, { signal })).blob();

export async function run(query, signal) {
  const result = await (await request("api/run", { method: "POST", body: JSON.stringify(query), signal })).json();
  return { ...result, url: (what, options = {}) => `api/${result.id}/${what}?${new URLSearchParams(options)}` };
}

/** Passes a failure of `work` to `show`, unless nobody waits for the work any more. */
export function attempt(signal, work, show) {
  return work().catch((error) => {
    if (signal.aborted) return;
    show(error.message, error.kind);
    if (!(error instanceof Problem)) throw error;
  });
}

/** Work of which only the newest matters. */
export class Latest {
  #controller;

  start() {
    this.stop();
    this.#controller = new AbortController();
    return this.#controller.signal;
  }

  stop() {
    this.#controller?.abort();
  }
}
