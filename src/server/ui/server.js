// Requests. Each failure becomes a sentence that an operator can act on.

const TOKEN = `rhain token for ${location.pathname}`;

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const setToken = (token) => (token ? sessionStorage.setItem(TOKEN, token) : sessionStorage.removeItem(TOKEN));
export const refresh = () => dispatchEvent(new Event("refresh"));

async function refusal(response) {
  const body = await response.json().catch(() => null);
  const unreached = [502, 503, 504].includes(response.status);
  const fallback = unreached ? "The server cannot be reached through its proxy" : "The server sent an answer that is not rhain's";
  return Object.assign(new Error(body?.detail ?? `${fallback} (status ${response.status}).`), { status: response.status });
}

// `read` takes the body from the response. `seconds` is the time for both.
async function exchange(path, { method = "GET", body, asJob, seconds, token = sessionStorage.getItem(TOKEN) }, read) {
  const headers = { "X-Requested-With": "rhain" };
  if (token) headers.Authorization = `Bearer ${token}`;
  if (body) headers["Content-Type"] = "application/json";
  if (asJob) headers.Prefer = "respond-async";
  // A page that was opened with a password in its address may not fetch relative to that address.
  const address = new URL(path, location.origin + location.pathname);
  const signal = seconds ? AbortSignal.timeout(1000 * seconds) : undefined;
  try {
    const response = await fetch(address, { method, headers, body: body && JSON.stringify(body), signal });
    if (!response.ok) throw await refusal(response);
    return await read(response);
  } catch (failure) {
    if (failure.status) throw failure;
    if (signal?.aborted) throw new Error(`The server has not answered in ${seconds} seconds.`);
    throw new Error(failure instanceof SyntaxError ? "The server sent an answer that is not rhain's." : "The server cannot be reached.");
  }
}

const json = (response) => (response.status === 204 ? null : response.json());
export const ask = (path, options = {}) => exchange(path, options, json);
export const askFile = (path) => exchange(path, {}, (response) => response.blob());

export const askWithNotes = (path, options) =>
  exchange(path, options, async (response) => ({ result: await json(response), notes: JSON.parse(response.headers.get("Rhain-Notes") ?? "[]") }));

export async function startJob(path, body, method = "POST") {
  const job = await ask(path, { method, body, asJob: true });
  refresh();
  return job;
}
