// Talking to the server.

/** An error with a code and a next step. */
export class Problem extends Error {
  /** @param {Failure} failure */
  constructor({ code, message, help }) {
    super(message);
    this.code = code;
    this.help = help;
  }

  /** @param {unknown} error */
  static of(error) {
    return error instanceof Problem ? error : new Problem({ code: "PAGE_FAILED", message: String(error) });
  }
}

/**
 * Moves the token from the address into this origin's storage, so that a copied link does not give it away.
 * One that the server refuses is dropped, as all tabs share the one that is kept.
 */
export async function keepToken() {
  const url = new URL(location.href);
  const token = url.searchParams.get("token");
  if (token === null) return;
  url.searchParams.delete("token");
  history.replaceState(null, "", url);
  const refusal = await request("/token", {}, token).then(() => null, Problem.of);
  if (refusal?.code !== "TOKEN_REQUIRED") localStorage.setItem("token", token);
}

/**
 * The path of a run, or of something under it.
 * @param {string[]} parts
 */
export function runPath(...parts) {
  return `/runs/${parts.map(encodeURIComponent).join("/")}`;
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function request(path, options, token = localStorage.getItem("token")) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const response = await fetch(`/api${path}`, { ...options, headers }).catch(() => {
    const help = "check that `callboard ui` is still running; your runs go on without it";
    throw new Problem({ code: "SERVER_UNREACHABLE", message: "the server does not answer", help });
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Problem(body.error ?? { code: "PAGE_FAILED", message: `the server answered ${response.status}` });
}

/**
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {Promise<T>}
 */
export async function get(path, signal) {
  return (await request(path, { signal })).json();
}

/**
 * Has the server act on a run, and gives its answer.
 * @template T
 * @param {string} run
 * @param {Record<string, unknown>} action
 * @returns {Promise<T>}
 */
export async function act(run, action) {
  const body = JSON.stringify(action, (_, value) =>
    typeof value === "string" ? value.toWellFormed() : value,
  );
  try {
    return await (await request(runPath(run, "actions"), { method: "POST", body })).json();
  } finally {
    if (action.action !== "planFork") dispatchEvent(new Event("acted"));
  }
}

/**
 * Hands each event of a stream to `receive`, until the stream ends.
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(event: T) => void} receive
 */
export async function listen(path, signal, receive) {
  const reader = (await request(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader?.read(); chunk?.value !== undefined; chunk = await reader?.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data:")) receive(JSON.parse(line.slice(5)));
  }
}

/**
 * Repeats `step` while the tab can be seen, and at once after any action. A slow server is asked less often.
 * @param {AbortSignal} signal
 * @param {() => Promise<number>} step Gives the milliseconds to wait before the next.
 * @param {(problem: Problem | null) => void} report Is told how each step went.
 * @returns {() => void} Has the next step taken now.
 */
export function poll(signal, step, report) {
  let isDue = false;
  let wake = () => {};
  const hurry = () => {
    isDue = true;
    wake();
  };
  addEventListener("acted", hurry, { signal });
  addEventListener("storage", hurry, { signal });
  document.addEventListener("visibilitychange", hurry, { signal });
  queueMicrotask(async () => {
    while (!signal.aborted) {
      const began = performance.now();
      let pause = 2000;
      isDue = false;
      try {
        pause = await step();
        report(null);
      } catch (error) {
        if (!signal.aborted) report(Problem.of(error));
      }
      if (isDue) continue;
      await new Promise((resolve) => {
        const wait = Math.max(pause, Math.min(2 * (performance.now() - began), 10_000));
        const timer = document.hidden ? undefined : setTimeout(resolve, wait);
        wake = () => resolve(clearTimeout(timer));
      });
    }
  });
  return hurry;
}
