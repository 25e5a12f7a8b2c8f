// Choosing or dropping one study's files, and sending them.

import { ask, csrf, room } from "./server.js";

const MB = 2 ** 20;
const MOST_LISTED = 8;
const PICTURE = /\.(png|jpe?g)$/i;
const REFUSED = [413, 422]; // for its content, so no earlier try was stored either

const byId = (id) => document.getElementById(id);
const copyOf = (id) => byId(id).content.firstElementChild.cloneNode(true);
const size = (bytes) => (bytes < MB ? `${Math.ceil(bytes / 1024)} kB` : `${(bytes / MB).toFixed(1)} MB`);
const dialog = byId("upload");
let upload;

/**
 * One patient's upload. Its form, files and key are made when the dialog opens and thrown away when
 * it closes, so neither we nor the browser's memory of forms can hand them to the next patient.
 */
class Upload {
  form = copyOf("upload-form");
  chosen = new Map(); // path to file
  key = [...crypto.getRandomValues(new Uint8Array(16))].map((n) => n.toString(16).padStart(2, "0")).join("");
  stage = "choosing"; // or adding, sending, unanswered, cancelling, ended
  added = Promise.resolve();

  constructor() {
    this.form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.send();
    });
    this.form.addEventListener("input", () => this.show());
    this.form.addEventListener("change", ({ target }) => {
      if (target.name === "kind") this.forgetStatements();
      if (target.type !== "file") return;
      this.add([...target.files].map((file) => [file.webkitRelativePath || file.name, file]));
      target.value = "";
    });
    this.part("cancel-upload").addEventListener("click", () => this.cancel());
  }

  part = (id) => this.form.querySelector(`#${id}`);
  bytesOf = (paths) => paths.reduce((sum, path) => sum + this.chosen.get(path).size, 0);
  details = () => [...this.form.querySelectorAll("details [name]")];

  get tooLarge() {
    return this.bytesOf([...this.chosen.keys()]) > dialog.dataset.mostMb * MB;
  }

  enter(stage, message = "") {
    this.stage = stage;
    this.part("upload-error").textContent = message;
    this.part("upload-error").hidden = !message;
    this.show();
    if (!this.form.querySelector(":focus:not(:disabled)")) this.part("foot").focus();
  }

  show() {
    const at = (...stages) => stages.includes(this.stage);
    // What may have been stored cannot be edited, so a second try is the same study.
    this.part("study").disabled = !at("choosing", "adding");
    this.part("sending").hidden = !at("sending", "cancelling");
    this.part("send").disabled = !at("choosing", "unanswered") || !this.chosen.size || this.tooLarge;
    this.part("send").hidden = at("ended");
    this.part("cancel-upload").textContent = at("ended") ? "Close" : "Cancel";
    const { kind, scale } = this.form.elements;
    for (const part of this.form.querySelectorAll("[data-kind]")) part.hidden = part.dataset.kind !== kind.value;
    this.part("ramp").src = scale.selectedOptions[0].dataset.ramp;
    const phases = [...this.part("questions").querySelectorAll(":checked")];
    const stated = [
      ...this.details().filter(valueOf).map(inWords),
      ...phases.map((radio) => `${radio.closest("[data-file]").dataset.file} is ${radio.value}`),
    ];
    this.part("stated").querySelector("bdi").textContent = stated.join("; ");
    this.part("stated").hidden = !stated.length;
  }

  progress(words, fraction) {
    this.part("sending").querySelector("progress").value = fraction;
    this.part("sending").firstElementChild.textContent = words;
  }

  /** `files` is [path, file] pairs, or a promise of them. */
  add(files) {
    if (this.part("study").disabled) return;
    this.enter("adding");
    const added = (this.added = this.added.then(async () => {
      try {
        for (const [path, file] of await files) await this.keep(path, file);
      } catch {
        this.unread = true;
      }
      if (added === this.added) this.list();
    }));
  }

  /** Stress and rest are often exported under one name, from two folders. */
  async keep(path, file) {
    let free = path;
    for (let n = 2; this.chosen.has(free); n++) {
      if (await isSame(this.chosen.get(free), file)) return;
      free = path.replace(/([^/.]*)([^/]*)$/, `$1 (${n})$2`);
    }
    this.chosen.set(free, file);
  }

  list() {
    const paths = [...this.chosen.keys()];
    const groups = paths.length > MOST_LISTED ? [[`${paths.length} files`, paths]] : paths.map((p) => [p, [p]]);
    this.part("chosen").replaceChildren(...groups.map((group) => this.listed(...group)));
    this.forgetPhases();
    if (paths.length && paths.every((path) => PICTURE.test(path))) this.part("pictures").open = true;
    let fault = "";
    if (this.tooLarge) fault = `The limit is ${dialog.dataset.mostMb} MB. Send only the reconstructed series.`;
    if (this.unread) fault = "Some files cannot be read. Copy them to this computer and add them again.";
    this.unread = false;
    this.enter("choosing", fault);
  }

  listed(name, paths) {
    const item = copyOf("chosen-file");
    item.querySelector("bdi").textContent = name;
    item.querySelector("span").textContent = size(this.bytesOf(paths));
    item.querySelector("button").ariaLabel = `Remove ${name}`;
    item.querySelector("button").addEventListener("click", () => {
      paths.forEach((path) => this.chosen.delete(path));
      if (!this.chosen.size) this.forgetStatements();
      this.part("choose-files").focus();
      this.add([]);
    });
    return item;
  }

  forgetPhases() {
    this.part("questions").replaceChildren();
    this.part("phases").hidden = true;
  }

  forgetStatements() {
    for (const field of this.details()) field[field.type === "checkbox" ? "checked" : "value"] = "";
    this.add([]);
  }

  askPhases(names) {
    const questions = this.part("questions");
    for (const name of names) {
      const item = copyOf("phase-question");
      item.querySelector("bdi").textContent = item.ariaLabel = item.dataset.file = name;
      for (const radio of item.querySelectorAll("input")) radio.name = `phase-${questions.children.length}`;
      questions.append(item);
    }
    this.part("phases").hidden = false;
    questions.querySelector("[role=radiogroup]:not(:has(:checked)) input").focus();
  }

  /** Lead to the control that can answer a refusal. */
  reveal(names) {
    const field = this.details().find((one) => names.includes(one.name.split(".")[0]));
    if (!field) return;
    field.closest("details").open = true;
    field.focus();
  }

  metadata() {
    const stated = {};
    for (const field of this.details().filter(valueOf)) {
      const [name, within] = field.name.split(".").reverse();
      (within ? (stated[within] ??= {}) : stated)[name] = valueOf(field);
    }
    const maps = [...this.part("questions").children].map((item) => ({
      file: item.dataset.file,
      phase: item.querySelector(":checked").value,
    }));
    return JSON.stringify({ ...stated, ...(maps.length && { maps }) });
  }

  send() {
    const body = new FormData();
    body.append("metadata", this.metadata());
    for (const [path, file] of this.chosen) body.append("files", file, path);
    const request = (this.request = new XMLHttpRequest()); // fetch cannot report an upload's progress
    request.open("POST", `${room}/studies?kind=${this.form.elements.kind.value}`);
    request.setRequestHeader("X-CSRF-Token", csrf);
    request.setRequestHeader("Idempotency-Key", this.key);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => {
      const words = loaded < total ? `Sending, ${Math.floor((100 * loaded) / total)}%` : "Checking the files";
      this.progress(words, loaded / total);
    };
    const retry = this.stage === "unanswered";
    request.onload = request.onerror = () => this.answered(request.status, request.response ?? {}, retry);
    this.progress("Sending", 0);
    this.enter("sending");
    request.send(body);
  }

  answered(status, { id, ask_phase: names, detail, fields = [] }, retry) {
    if (id) {
      this.stored(id);
      return location.assign(this.part("open-stored").href);
    }
    if (names) {
      this.enter("choosing");
      return this.askPhases(names);
    }
    if (detail && (retry ? REFUSED.includes(status) : status < 500)) {
      this.enter("choosing", detail);
      return this.reveal(fields);
    }
    this.enter(
      "unanswered",
      `${detail ?? "No answer came."} The study may or may not be stored. Press Analyse again: it will not be stored twice.`,
    );
  }

  stored(id, message) {
    this.part("open-stored").href = `${room}/studies/${id}`;
    this.part("open-stored").hidden = false;
    this.enter("ended", message);
  }

  /** Only the service knows whether an upload that we broke off had already reached it. */
  async cancel() {
    if (this.stage === "cancelling") return;
    if (!["sending", "unanswered"].includes(this.stage)) return discard();
    this.request.abort();
    this.progress("Cancelling", 1);
    this.enter("cancelling");
    const response = await ask(`/uploads/${this.key}/cancel`, "POST", AbortSignal.timeout(20_000));
    const { id } = (await response?.json().catch(() => null)) ?? {};
    if (id) this.stored(id, "Too late to cancel: the study was already stored. An administrator can erase it.");
    else if (id !== null) this.enter("ended", "No answer came, so the study may still be stored. Look in the worklist before you send it again.");
    else if (upload === this) discard();
  }
}

const valueOf = (field) => (field.type === "checkbox" ? field.checked : field.value.trim()) || undefined;

function inWords(field) {
  if (field.type === "checkbox") return field.labels[0].textContent;
  return `${field.labels[0].firstChild.textContent}: ${field.selectedOptions?.[0].text ?? valueOf(field)}`;
}

async function isSame(one, other) {
  if (one.size !== other.size) return false;
  const [first, second] = await Promise.all([one, other].map(async (file) => new Uint8Array(await file.arrayBuffer())));
  return first.every((byte, n) => byte === second[n]);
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

function open() {
  if (!upload) dialog.replaceChildren((upload = new Upload()).form);
  if (!dialog.open) dialog.showModal();
}

function discard() {
  upload = undefined;
  dialog.close();
  dialog.replaceChildren();
}

byId("open-upload").addEventListener("click", open);
addEventListener("pagehide", discard);
dialog.addEventListener("cancel", (event) => {
  if (event.target !== dialog) return; // a file chooser was dismissed
  event.preventDefault();
  upload.cancel();
});
// A second Escape closes a dialog whatever we say, and the answer to the first is still owed.
dialog.addEventListener("close", () => upload && open());

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  open();
  dialog.classList.add("dragging");
});
addEventListener("dragleave", () => dialog.classList.remove("dragging"));
addEventListener("drop", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  dialog.classList.remove("dragging");
  const dropped = [...event.dataTransfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? filesIn(entry) : [[file.name, file]];
    });
  open();
  upload.add(Promise.all(dropped).then((found) => found.flat()));
});
