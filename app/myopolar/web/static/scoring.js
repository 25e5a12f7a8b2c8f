// Scoring segments by mouse or keyboard, and offering only the calls that the scores allow.

const WORST = 4;

const scoreOf = (segment) => Number(segment.getAttribute("aria-valuenow"));
const segmentsOf = (root) => [...root.querySelectorAll("[role=spinbutton]")];
const sumOf = (scoring) => segmentsOf(scoring).reduce((sum, one) => sum + scoreOf(one), 0);
const tickOf = (scoring) => scoring.querySelector("[type=checkbox]");
const modified = (event) => event.ctrlKey || event.metaKey || event.altKey;

for (const board of document.querySelectorAll(".scorings")) {
  const form = board.closest("form");
  const scorings = [...board.querySelectorAll(".scoring")];
  const segments = segmentsOf(board);
  const high = (scoring) => sumOf(scoring) >= Number(board.dataset.abnormalFrom);

  function show() {
    for (const scoring of scorings) {
      const sum = sumOf(scoring);
      scoring.querySelector("[type=hidden]").value = segmentsOf(scoring).map(scoreOf).join("");
      scoring.querySelector("output").value = sum ? `${scoring.dataset.sum} ${sum}` : "";
      if (high(scoring)) tickOf(scoring).checked = true;
    }
    const notNormal = scorings.some(high);
    for (const normal of form.querySelectorAll("[name=verdict][value=normal]")) {
      normal.disabled = notNormal;
      if (notNormal) normal.checked = false;
    }
    form.querySelector("[data-not-normal]").hidden = !notNormal;
    const abnormal = form.querySelector("[data-needs-tick]");
    if (abnormal) abnormal.disabled = !scorings.some((scoring) => tickOf(scoring).checked);
  }

  function set(segment, value) {
    const scoring = segment.closest(".scoring");
    const before = sumOf(scoring);
    const bounded = Math.max(0, Math.min(WORST, value));
    segment.setAttribute("aria-valuenow", bounded);
    segment.querySelector("text").textContent = bounded;
    // The first score ticks the box. While the sum is low the reader may untick it.
    if (!before !== !sumOf(scoring)) tickOf(scoring).checked = !before;
  }

  const changed = () => board.dispatchEvent(new Event("input", { bubbles: true }));
  // Past the last segment lie the calls, so that a digit too many overwrites nothing.
  const firstCall = () => form.querySelector("[data-calls] :is(:checked, :enabled)");

  segments.forEach((segment, n) => {
    const score = (value) => {
      const before = scoreOf(segment);
      set(segment, value);
      if (scoreOf(segment) !== before) changed();
    };
    const cycle = () => score((scoreOf(segment) + 1) % (WORST + 1));
    const keys = {
      ArrowRight: () => segments[n + 1]?.focus(),
      ArrowLeft: () => segments[n - 1]?.focus(),
      ArrowUp: () => score(scoreOf(segment) + 1),
      ArrowDown: () => score(scoreOf(segment) - 1),
      Enter: cycle,
      " ": cycle,
    };
    for (let digit = 0; digit <= WORST; digit++) {
      keys[digit] = () => (score(digit), (segments[n + 1] ?? firstCall()).focus());
    }
    segment.addEventListener("click", cycle);
    segment.addEventListener("focus", () => {
      for (const other of segmentsOf(segment.closest(".scoring"))) {
        other.tabIndex = other === segment ? 0 : -1;
      }
    });
    segment.addEventListener("keydown", (event) => {
      if (!keys[event.key] || modified(event)) return;
      event.preventDefault();
      keys[event.key]();
    });
  });

  form.querySelector("[data-clear]").addEventListener("click", () => {
    for (const segment of segments) set(segment, 0);
    for (const scoring of scorings) tickOf(scoring).checked = false;
    changed();
  });
  board.addEventListener("input", show);
  show();
}

// A letter only moves the focus, so a stray one records nothing.
const SHORTCUTS = { s: "[role=spinbutton]", n: "[aria-keyshortcuts=N]" };
addEventListener("keydown", (event) => {
  const typing = event.target.closest?.("dialog, select, textarea, input:not([type=checkbox], [type=radio], [type=range])");
  const wanted = SHORTCUTS[event.key?.toLowerCase()];
  const control = wanted && !typing && !modified(event) && document.querySelector(wanted);
  if (!control) return;
  event.preventDefault();
  // Otherwise the Enter that follows would press whatever had the focus before.
  document.activeElement?.blur();
  control.scrollIntoView({ block: "nearest" });
  control.focus();
});
