// Requests to the service from a page that is already open.

export const { room, csrf } = document.documentElement.dataset;

export const pause = (seconds) => new Promise((wake) => setTimeout(wake, 1000 * seconds));

/** The response, or null if the service is down. An ended session leads to the sign-in page. */
export async function ask(path, method = "GET", signal = null) {
  const headers = { "X-CSRF-Token": csrf };
  const response = await fetch(room + path, { method, headers, signal }).catch(() => null);
  if (response?.status === 401) location.reload();
  return response;
}
