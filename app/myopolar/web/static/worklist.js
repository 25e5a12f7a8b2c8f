// Keeps the worklist current, without moving the keyboard's place in it.

import { ask, pause } from "./server.js";
import { localise } from "./times.js";

const PATIENCE_MS = 5000;

const rows = document.getElementById("rows");
let shown;

for (;;) {
  await pause(rows.querySelector(".pending") ? 1 : 3);
  if (document.hidden) continue;
  const response = await ask(`/rows${location.search}`, "GET", AbortSignal.timeout(PATIENCE_MS));
  const html = response?.ok ? await response.text().catch(() => null) : null;
  document.getElementById("stale").hidden = html !== null;
  if (html === null || html === shown) continue;
  const focused = rows.contains(document.activeElement) && document.activeElement.id;
  rows.innerHTML = shown = html;
  localise(rows);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}
