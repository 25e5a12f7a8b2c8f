// Forms that lose nothing. Each change goes to the service as a draft, never into the browser's
// storage, and the page stays until the service has accepted what was submitted.

import { csrf, followSession, pause } from "./server.js";

const CONFLICT = 409;
const PATIENCE_MS = 20_000;
const NO_ANSWER = "No answer came, so this may not have been saved. Your work is still here: try again.";
// Far less than a session's idle time, so that no question keeps a patient on an idle screen.
const WARN_FOR_MS = 600_000;

let editedAt = 0;

/** Returns the answer's JSON, or throws an error to show to the reader. */
export async function post(url, fields, signal = AbortSignal.timeout(PATIENCE_MS), again = true) {
  const response = await fetch(url, {
    method: "POST",
    headers: { "X-CSRF-Token": csrf },
    body: new URLSearchParams(fields),
    signal,
  }).catch(() => null);
  if ([401, 403].includes(response?.status) && again) {
    editedAt = 0;
    await followSession(); // it leaves the page, unless the same person has signed in again
    return post(url, fields, signal, false);
  }
  const answer = await response?.json().catch(() => null);
  if (response?.ok && (answer || response.status === 204)) return answer;
  throw new Error(answer?.detail ?? NO_ANSWER, { cause: response?.status });
}

class Draft {
  unsent = false;
  sending = null;
  submitting = false;
  retry = null;

  constructor(form) {
    this.form = form;
    form.addEventListener("input", () => this.changed());
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (!this.submitting) this.submit(event.submitter);
    });
    // Enter on a tick would press the form's first button.
    form.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && event.target.matches("input")) event.preventDefault();
    });
  }

  part = (selector) => this.form.querySelector(selector);

  get unkept() {
    return this.unsent || Boolean(this.sending);
  }

  changed() {
    editedAt = Date.now();
    this.unsent = true;
    this.part("[data-unfinished]").hidden = false;
    this.send();
  }

  /** One request at a time, so that an earlier draft never lands on a later one. */
  send() {
    this.sending ??= this.sendAll().finally(() => (this.sending = null));
    return this.sending;
  }

  async sendAll() {
    const kept = this.part("[data-kept]");
    await null; // other listeners to the same change may still fill in fields
    while (this.unsent && !this.submitting) {
      this.unsent = false;
      try {
        await post(`${this.form.action}/draft`, new FormData(this.form));
        kept.textContent = "Your draft is kept.";
        kept.className = "";
      } catch {
        this.unsent = true;
        kept.textContent = "Your draft is not kept yet: stay on this page.";
        kept.className = "warning";
        clearTimeout(this.retry);
        this.retry = setTimeout(() => this.send(), 3000);
        return;
      }
    }
  }

  async submit(submitter) {
    const [alert, saving] = [this.part("[role=alert]"), this.part("[data-saving]")];
    const stop = new AbortController();
    const signal = AbortSignal.any([stop.signal, AbortSignal.timeout(PATIENCE_MS)]);
    saving.querySelector("button").onclick = () => stop.abort();
    [alert.hidden, saving.hidden] = [true, false];
    const fields = new FormData(this.form, submitter);
    const kept = keepAll();
    this.submitting = true;
    try {
      await kept;
      const url = submitter.getAttribute("formaction") ?? this.form.action;
      const { go } = await post(url, fields, signal);
      this.unsent = false;
      location.assign(go);
    } catch (error) {
      alert.querySelector("span").textContent = error.message;
      alert.querySelector("a").hidden = error.cause !== CONFLICT;
      alert.hidden = false;
      alert.scrollIntoView({ block: "nearest" });
    } finally {
      this.submitting = false;
      saving.hidden = true;
      if (this.unsent) this.send();
    }
  }
}

const drafts = [...document.querySelectorAll("form[data-draft]")].map((form) => new Draft(form));
const unkept = () => drafts.some((draft) => draft.unkept);
const keepAll = () => Promise.race([Promise.all(drafts.map((draft) => draft.send())), pause(3)]);

// A link or another form waits for the drafts, so that the next page already has them.
let waited = false;
function afterDrafts(event, repeat) {
  if (waited || !unkept()) return;
  event.preventDefault();
  event.stopPropagation();
  keepAll().then(() => {
    waited = true;
    repeat();
    waited = false;
  });
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[href]:not([download])");
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) afterDrafts(event, () => link.click());
}, true);
addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.matches("[data-draft]")) afterDrafts(event, () => form.requestSubmit(submitter));
}, true);
addEventListener("beforeunload", (event) => {
  if (unkept() && Date.now() - editedAt < WARN_FOR_MS) event.preventDefault();
});
// After Back, the page as it was would show a recorded read as unrecorded, or to someone else.
addEventListener("pageshow", ({ persisted }) => persisted && drafts.length && location.reload());
