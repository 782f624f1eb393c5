// HTTP requests. URLs are relative, so each carries the token in the page's URL.

export class ConnectionError extends Error {}

export const buildUrl = (route, parameters = {}) => `${route}?${new URLSearchParams(parameters)}`;

async function sendRequest(route, parameters, options) {
  const response = await fetch(buildUrl(route, parameters), options).catch(() => null);
  if (!response || response.status === 403) {
    throw new ConnectionError(
      "No connection to the server. Unsaved changes are kept. If it was restarted, open its new address.",
    );
  }
  if (!response.ok) throw new Error((await response.json()).message);
  return response;
}

export const getJson = async (route, parameters) => (await sendRequest(route, parameters)).json();

export const getBytes = async (route, parameters) => (await sendRequest(route, parameters)).arrayBuffer();

export async function postJson(route, parameters, body = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return (await sendRequest(route, parameters, options)).json();
}

const RETRY_DELAY_MS = 2000;

/**
 * Return a function that schedules `runTask`. Calls during a run cause one further run, and a ConnectionError a retry.
 * `runTask` receives a predicate that is true once a newer call has superseded it.
 */
export function coalesceCalls(runTask, handleError) {
  let [isRunning, isRequested] = [false, false];
  return async function scheduleTask() {
    isRequested = true;
    if (isRunning) return;
    isRunning = true;
    while (isRequested) {
      isRequested = false;
      try {
        await runTask(() => isRequested);
      } catch (error) {
        if (!isRequested) handleError(error);
        if (error instanceof ConnectionError) setTimeout(scheduleTask, RETRY_DELAY_MS);
      }
    }
    isRunning = false;
  };
}
