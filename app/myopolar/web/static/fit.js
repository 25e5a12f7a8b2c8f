// Placing the two ends of the long axis. Points are in patient coordinates, in millimetres.

const form = document.getElementById("fit");
const fitted = JSON.parse(form.dataset.ends);
const [shortest, longest] = JSON.parse(form.dataset.lengths);
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const LEAST_MOVE_MM = 1;
let ends = fitted;

const plus = (a, b, times = 1) => a.map((value, n) => value + times * b[n]);
const dot = (a, b) => a.reduce((sum, value, n) => sum + value * b[n], 0);
const axisOf = ({ apex, base }) => plus(apex, base, -1);
const pointOf = (marker) => ends[marker] ?? plus(ends.base, axisOf(ends), 0.5);

class Panel {
  /** The slice that the slider chose. While it is null, the panel follows the centre. */
  paged = null;

  constructor(figure) {
    Object.assign(this, JSON.parse(figure.dataset.frame), { figure });
    this.slider = figure.querySelector("input");
    this.slider.addEventListener("input", () => {
      this.paged = Number(this.slider.value);
      this.show();
    });
    for (const handle of figure.querySelectorAll(".marker")) this.listen(handle);
  }

  /** A marker's column, row and slice. */
  place(marker) {
    const offset = plus(pointOf(marker), this.origin, -1);
    return this.steps.map((step) => dot(offset, step) / dot(step, step));
  }

  isElsewhere(marker) {
    return this.paged !== null && Math.abs(this.paged - this.place(marker)[2]) > 0.6;
  }

  bounded(index) {
    return Math.max(0, Math.min(this.side - 1, index));
  }

  /** Move a marker by some pixels, but not out of the picture. The centre takes both ends along. */
  shift(marker, [across, down]) {
    const from = this.place(marker);
    const pixels = [across, down, this.isElsewhere(marker) ? this.paged - from[2] : 0];
    if (marker === "centre") followCentre();
    const moved = (point) =>
      pixels.reduce((sum, by, n) => plus(sum, this.steps[n], this.bounded(from[n] + by) - from[n]), point);
    ends = marker === "centre"
      ? { apex: moved(ends.apex), base: moved(ends.base) }
      : { ...ends, [marker]: moved(ends[marker]) };
    show();
  }

  listen(handle) {
    const { marker } = handle.dataset;
    handle.addEventListener("pointerdown", (event) => handle.setPointerCapture(event.pointerId));
    handle.addEventListener("pointermove", (event) => {
      if (!handle.hasPointerCapture(event.pointerId)) return;
      const toPicture = handle.ownerSVGElement.getScreenCTM().inverse();
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(toPicture);
      this.shift(marker, plus([x - 0.5, y - 0.5], this.place(marker), -1));
    });
    handle.addEventListener("keydown", (event) => {
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      this.shift(marker, ARROWS[event.key].map((by) => by * (event.shiftKey ? 2 : 0.5)));
    });
  }

  show() {
    const at = (marker) => this.place(marker).slice(0, 2).map((pixel) => this.bounded(pixel) + 0.5);
    const slice = (this.slider.value = this.paged ?? Math.round(this.bounded(this.place("centre")[2])));
    const move = (element, to) => element.setAttribute("transform", `translate(${to})`);
    move(this.figure.querySelector(".stack-of-slices"), -slice * this.side);
    for (const handle of this.figure.querySelectorAll(".marker")) {
      move(handle, at(handle.dataset.marker));
      handle.classList.toggle("elsewhere", this.isElsewhere(handle.dataset.marker));
    }
    this.figure.querySelector(".axis")?.setAttribute("d", `M${at("base")}L${at("apex")}`);
  }
}

const panels = [...form.querySelectorAll("[data-frame]")].map((figure) => new Panel(figure));

function followCentre() {
  for (const panel of panels) panel.paged = null;
}

function show() {
  for (const panel of panels) panel.show();
  form.elements.apex_mm.value = JSON.stringify(ends.apex);
  form.elements.base_mm.value = JSON.stringify(ends.base);
  const [axis, before] = [axisOf(ends), axisOf(fitted)];
  const length = Math.hypot(...axis);
  const cosine = Math.max(-1, Math.min(1, dot(axis, before) / length / Math.hypot(...before)));
  const possible = shortest <= length && length <= longest;
  const [apex, base] = ["apex", "base"].map((end) => Math.hypot(...plus(ends[end], fitted[end], -1)));
  const moved = Math.max(apex, base) >= LEAST_MOVE_MM;
  const turn = ((Math.acos(cosine) * 180) / Math.PI).toFixed(0);
  const change = moved
    ? `Axis turned by ${turn}°. Apex moved ${apex.toFixed(0)} mm, base ${base.toFixed(0)} mm.`
    : "Nothing has moved.";
  document.getElementById("apply").disabled = !(possible && moved);
  form.querySelector("output").value = possible
    ? `Base to apex ${length.toFixed(0)} mm. ${change}`
    : `Put the apex ${shortest} to ${longest} mm from the base.`;
}

document.getElementById("undo").addEventListener("click", () => {
  ends = fitted;
  followCentre();
  show();
});
show();
