// What every signed-in page does.

import { ask, followSession } from "./server.js";
import { localise } from "./times.js";

localise(document);

// Working in a page keeps the session. Once it has ended, the patient leaves the screen.
let working = false;
for (const kind of ["pointerdown", "keydown", "wheel"]) {
  addEventListener(kind, () => (working = true), { passive: true });
}
setInterval(async () => {
  await followSession();
  if (working) ask("/session", "POST");
  working = false;
}, 60_000);
addEventListener("focus", followSession);

// A second click on a slow network would do the same thing twice. No event tells of a request that
// was stopped, so the form is let go after a while.
for (const form of document.querySelectorAll("form[method=post]:not([data-draft])")) {
  form.addEventListener("submit", (event) => {
    if (form.ariaBusy) return event.preventDefault();
    form.ariaBusy = "true";
    setTimeout(() => (form.ariaBusy = null), 3000);
  });
  addEventListener("pageshow", () => (form.ariaBusy = null));
}

// How a reader likes their pictures is kept from study to study.
for (const control of document.querySelectorAll("[data-remember]")) {
  const property = control.type === "checkbox" ? "checked" : "value";
  const recall = () => {
    const kept = JSON.parse(localStorage.getItem(control.id));
    if (kept !== null) control[property] = kept;
    if (control.selectedIndex < 0) control.selectedIndex = 0;
    return kept !== null;
  };
  recall();
  // After Back the browser would put in what the control held then, and tell no script.
  control.setAttribute("autocomplete", "off");
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted && recall()) control.dispatchEvent(new Event("change", { bubbles: true }));
  });
  control.addEventListener("change", () => {
    localStorage.setItem(control.id, JSON.stringify(control[property]));
  });
}

const colours = document.getElementById("colours");
function recolour() {
  const channels = colours.selectedOptions[0].dataset.channels.split(",");
  document
    .querySelectorAll("#scale [tableValues]")
    .forEach((channel, n) => channel.setAttribute("tableValues", channels[n]));
}
if (colours) {
  colours.addEventListener("change", recolour);
  recolour();
}
