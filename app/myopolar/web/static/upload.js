// Choosing or dropping one study's files, and sending them.

import { csrf, room } from "./server.js";

const MB = 2 ** 20;
const MOST_LISTED = 8;

const byId = (id) => document.getElementById(id);
const dialog = byId("upload");
const form = dialog.querySelector("form");
const questions = byId("questions");
const chosen = new Map(); // path to file
let request;

const size = (bytes) => (bytes < MB ? `${Math.ceil(bytes / 1024)} kB` : `${(bytes / MB).toFixed(1)} MB`);
const bytesOf = (paths) => paths.reduce((sum, path) => sum + chosen.get(path).size, 0);
const copyOf = (id) => byId(id).content.firstElementChild.cloneNode(true);

function complain(message) {
  byId("upload-error").textContent = message;
  byId("upload-error").hidden = !message;
}

function listed(name, paths) {
  const item = copyOf("chosen-file");
  item.querySelector("bdi").textContent = name;
  item.querySelector("span").textContent = size(bytesOf(paths));
  item.querySelector("button").ariaLabel = `Remove ${name}`;
  item.querySelector("button").addEventListener("click", () => {
    paths.forEach((path) => chosen.delete(path));
    refresh();
    byId("choose-files").focus();
  });
  return item;
}

function refresh() {
  request?.abort();
  const paths = [...chosen.keys()];
  const many = paths.length > MOST_LISTED;
  const items = many ? [listed(`${paths.length} files`, paths)] : paths.map((p) => listed(p, [p]));
  byId("chosen").replaceChildren(...items);
  questions.replaceChildren();
  const most = dialog.dataset.mostMb;
  const tooLarge = bytesOf(paths) > most * MB;
  complain(tooLarge ? `The limit is ${most} MB. Send only the reconstructed series.` : "");
  byId("phases").hidden = byId("sending").hidden = true;
  byId("send").disabled = !paths.length || tooLarge;
}

function add(files) {
  for (const [path, file] of files) {
    // Stress and rest are often exported under one name, from two folders.
    const same = (other) => other.size === file.size && other.lastModified === file.lastModified;
    let free = path;
    for (let n = 2; chosen.has(free) && !same(chosen.get(free)); n++) free = `${n}/${path}`;
    chosen.set(free, file);
  }
  refresh();
}

/** [path, file] for everything in a dropped file or folder. */
async function filesIn(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))]];
  const reader = entry.createReader();
  const found = [];
  for (;;) {
    const batch = await new Promise((...ends) => reader.readEntries(...ends));
    if (!batch.length) return found;
    found.push(...(await Promise.all(batch.map(filesIn))).flat());
  }
}

function askPhases(names) {
  for (const name of names) {
    const item = copyOf("phase-question");
    item.querySelector("bdi").textContent = item.ariaLabel = item.dataset.file = name;
    for (const radio of item.querySelectorAll("input")) radio.name = `phase-${questions.children.length}`;
    questions.append(item);
  }
  byId("phases").hidden = false;
  questions.querySelector("[role=radiogroup]:not(:has(:checked)) input").focus();
}

function metadata() {
  const given = (name) => form.elements[name].value.trim() || undefined;
  const patient = { id: given("patient"), known_cad: form.elements.known_cad.checked || undefined };
  for (const name of ["name", "sex", "age", "bmi"]) patient[name] = given(name);
  const maps = [...questions.children].map((item) => ({
    file: item.dataset.file,
    phase: item.querySelector(":checked").value,
  }));
  return JSON.stringify({ patient, accession: given("accession"), ...(maps.length && { maps }) });
}

function answered() {
  const answer = request.response ?? {};
  if (answer.id) return location.assign(`${room}/studies/${answer.id}`);
  byId("sending").hidden = true;
  byId("send").disabled = false;
  if (answer.ask_phase) askPhases(answer.ask_phase);
  else complain(answer.detail ?? "The upload did not arrive. Check the connection and try again.");
}

function progress(fraction) {
  byId("sending").querySelector("progress").value = fraction;
  byId("sending").firstElementChild.textContent =
    fraction < 1 ? `Sending, ${Math.floor(100 * fraction)}%` : "Checking the files";
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const body = new FormData();
  body.append("metadata", metadata());
  for (const [path, file] of chosen) body.append("files", file, path);
  complain("");
  progress(0);
  byId("sending").hidden = false;
  byId("send").disabled = true;
  request = new XMLHttpRequest(); // fetch cannot report an upload's progress
  request.open("POST", `${room}/studies?kind=${form.elements.kind.value}`);
  request.setRequestHeader("X-CSRF-Token", csrf);
  request.responseType = "json";
  request.upload.onprogress = ({ loaded, total }) => progress(loaded / total);
  request.onload = request.onerror = answered;
  request.send(body);
});

for (const input of form.querySelectorAll("[type=file]")) {
  input.addEventListener("change", () => {
    add([...input.files].map((file) => [file.webkitRelativePath || file.name, file]));
    input.value = "";
  });
}

byId("open-upload").addEventListener("click", () => dialog.showModal());
byId("cancel-upload").addEventListener("click", () => dialog.close());
// Nothing of one patient may linger into the next one's upload.
dialog.addEventListener("close", () => {
  chosen.clear();
  form.reset();
  refresh();
});

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  if (!dialog.open) dialog.showModal();
  dialog.classList.add("dragging");
});
addEventListener("dragleave", () => dialog.classList.remove("dragging"));
addEventListener("drop", async (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  dialog.classList.remove("dragging");
  const dropped = [...event.dataTransfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? filesIn(entry) : [[file.name, file]];
    });
  try {
    add((await Promise.all(dropped)).flat());
  } catch {
    complain("The folder cannot be read. Copy it to this computer and drop it again.");
  }
});
