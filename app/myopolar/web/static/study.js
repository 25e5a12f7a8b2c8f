// The study page's forms, and waiting for an analysis to end.

import "./scoring.js";
import "./drafts.js";
import "./signing.js";
import { ask, pause } from "./server.js";

const waiting = document.querySelector("[data-ending]");
while (waiting) {
  const response = await ask(waiting.dataset.ending);
  const answer = response?.ok && (await response.json().catch(() => null));
  if (answer?.ended || response?.status === 404) {
    location.reload();
    break;
  }
  if (!answer) await pause(3);
}
