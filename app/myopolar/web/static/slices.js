// Window and zoom for MRI slices. All slices follow together, as they share one scale of signal.

const form = document.getElementById("windowing");
const { level, width, zoom } = form.elements;
const tiles = document.querySelector(".tiles");

function show() {
  const black = level.valueAsNumber - width.valueAsNumber / 2;
  for (const channel of document.querySelectorAll("#window [slope]")) {
    channel.setAttribute("slope", 255 / width.valueAsNumber);
    channel.setAttribute("intercept", -black / width.valueAsNumber);
  }
  tiles.style.setProperty("--zoom", zoom.value);
  zoom.nextElementSibling.value = `${zoom.valueAsNumber.toFixed(1)}×`;
  const side = document.getElementById("side-mm");
  side.textContent = Math.round(side.dataset.whole / zoom.valueAsNumber);
}

form.addEventListener("input", show);
form.addEventListener("reset", () => setTimeout(show));
addEventListener("pageshow", show);

// As on a workstation: drag across for the width, and up or down for the level.
tiles.addEventListener("pointerdown", (down) => {
  if (down.pointerType !== "mouse" || down.button || !down.target.closest(".square")) return;
  const from = { level: level.valueAsNumber, width: width.valueAsNumber };
  tiles.setPointerCapture(down.pointerId);
  tiles.onpointermove = ({ clientX, clientY }) => {
    width.value = from.width + (clientX - down.clientX) / 2;
    level.value = from.level + (clientY - down.clientY) / 2;
    show();
  };
});
tiles.addEventListener("lostpointercapture", () => (tiles.onpointermove = null));
