// Playing the gates. All views keep to one place in the cycle, however many gates each has.

const section = document.querySelector(".beating");
const [play, slider, slow] = ["play", "gate", "show-slow"].map((id) => document.getElementById(id));
const cursor = section.querySelector(".cursor");
const gates = Number(slider.max);
const stillness = matchMedia("(prefers-reduced-motion: reduce)");

let timer = null;

function load(moment) {
  const image = moment.querySelector("image:not([href])");
  image?.setAttribute("href", image.dataset.href);
}

function show(gate) {
  const place = (gate + gates) % gates;
  slider.value = place + 1;
  cursor?.setAttribute("transform", `translate(${(cursor.dataset.width * place) / gates})`);
  const captions = [...section.querySelectorAll(".cine")].map((cine) => {
    const moments = [...cine.querySelectorAll("[data-gate]")];
    // A gate that had too few counts is not among them, and the one before it stays.
    const reached = (moment) => moment.dataset.gate * gates <= place * cine.dataset.sent;
    const shown = moments.findLast(reached) ?? moments.at(-1);
    for (const by of [0, 1, -1]) load(moments.at((moments.indexOf(shown) + by) % moments.length));
    for (const moment of moments) {
      moment.setAttribute("display", moment === shown ? "inline" : "none");
    }
    return (cine.querySelector("span").textContent = shown.dataset.caption);
  });
  slider.setAttribute("aria-valuetext", captions.join("; "));
}

const step = (by) => show(slider.value - 1 + by);

function run(playing) {
  clearInterval(timer);
  timer = playing ? setInterval(step, (slow.checked ? 3000 : 1000) / gates, 1) : null;
  play.textContent = playing ? "Pause" : "Play";
}

play.addEventListener("click", () => run(!timer));
slow.addEventListener("change", () => run(timer));
stillness.addEventListener("change", () => stillness.matches && run(false));
slider.addEventListener("input", () => (run(false), step(0)));
for (const button of section.querySelectorAll("[data-step]")) {
  button.addEventListener("click", () => (run(false), step(Number(button.dataset.step))));
}
section.addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("details")) return;
  if (by) (run(false), step(by));
  else if (event.key === " " && event.target === slider) run(!timer);
  else return;
  event.preventDefault();
});

show(0);
run(!stillness.matches);
