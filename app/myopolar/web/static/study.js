// Scoring segments, and waiting for an analysis to end.

import { ask, pause } from "./server.js";

const WORST = 4;
const SUMS = { stress: "SSS", rest: "SRS" };
const record = document.getElementById("record");

function offerRecord() {
  const abnormal = record.form.querySelector("[type=checkbox]:checked");
  const scored = record.form.querySelector('[role=spinbutton]:not([aria-valuenow="0"])');
  record.disabled = !abnormal && !scored;
  record.textContent = abnormal ? "Record as abnormal" : scored ? "Record with scores" : "Record scores";
}

for (const scoring of document.querySelectorAll(".scoring")) {
  const segments = [...scoring.querySelectorAll("[role=spinbutton]")];
  const scoreOf = (segment) => Number(segment.getAttribute("aria-valuenow"));
  const sum = () => segments.reduce((total, segment) => total + scoreOf(segment), 0);

  function show() {
    scoring.querySelector("[type=hidden]").value = segments.map(scoreOf).join("");
    scoring.querySelector("output").value = sum() ? `${SUMS[scoring.dataset.phase]} ${sum()}` : "";
    offerRecord();
  }

  function score(segment, value) {
    const before = sum();
    const bounded = Math.max(0, Math.min(WORST, value));
    segment.setAttribute("aria-valuenow", bounded);
    segment.querySelector("text").textContent = bounded;
    // The first score ticks the box, and the reader may untick it: the call is theirs.
    if (!before !== !sum()) scoring.querySelector("[type=checkbox]").checked = sum() > 0;
    show();
  }

  segments.forEach((segment, n) => {
    const move = (step) => segments.at((n + step) % segments.length).focus();
    const cycle = () => score(segment, (scoreOf(segment) + 1) % (WORST + 1));
    const keys = {
      ArrowRight: () => move(1),
      ArrowLeft: () => move(-1),
      ArrowUp: () => score(segment, scoreOf(segment) + 1),
      ArrowDown: () => score(segment, scoreOf(segment) - 1),
      Enter: cycle,
      " ": cycle,
    };
    for (let digit = 0; digit <= WORST; digit++) {
      keys[digit] = () => (score(segment, digit), move(1));
    }
    segment.addEventListener("click", cycle);
    segment.addEventListener("focus", () => {
      for (const other of segments) other.tabIndex = other === segment ? 0 : -1;
    });
    segment.addEventListener("keydown", (event) => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys[event.key]();
    });
  });
  scoring.addEventListener("change", offerRecord);
  show();
}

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
