// Requests to the service from a page that is already open.

export const { room } = document.documentElement.dataset;
export let { csrf } = document.documentElement.dataset;

export const pause = (seconds) => new Promise((wake) => setTimeout(wake, 1000 * seconds));

/** The response, or null if none came in time. An ended session leads to the sign-in page. */
export async function ask(path, method = "GET", signal = AbortSignal.timeout(45_000)) {
  const headers = { "X-CSRF-Token": csrf };
  const response = await fetch(room + path, { method, headers, signal }).catch(() => null);
  if (response?.status === 401) location.reload();
  return response;
}

/** Signing in again in another tab outdates this page's proof. Another person gets their own page. */
export async function followSession() {
  const response = await ask("/session");
  const session = response?.ok ? await response.json().catch(() => null) : null;
  if (!session) return;
  if (session.user !== document.documentElement.dataset.user) return location.reload();
  csrf = document.documentElement.dataset.csrf = session.csrf;
  for (const field of document.querySelectorAll("input[name=csrf]")) field.value = csrf;
}
