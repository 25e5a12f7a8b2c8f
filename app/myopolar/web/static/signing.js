// The impression follows the scores until its signer edits it. From then on a new draft is offered
// beside their words, and nothing can be signed until they have taken or declined it.

import { post } from "./drafts.js";

const form = document.querySelector("form[data-signing]");
if (form) {
  const { impression, drafted } = form.elements;
  const [offer, sign, trouble] = ["offer", "sign", "trouble"].map((name) => form.querySelector(`[data-${name}]`));
  const edited = () => ![drafted.value.trim(), ""].includes(impression.value.trim());
  let [newest, asked] = [drafted.value, 0];

  function settle(take) {
    const before = [impression.value, drafted.value];
    if (take && impression.value !== newest) impression.value = newest;
    drafted.value = newest;
    [offer.hidden, sign.disabled] = [true, false];
    if (before[0] !== impression.value || before[1] !== newest) {
      impression.dispatchEvent(new Event("input", { bubbles: true }));
    }
  }

  async function redraft() {
    const turn = ++asked;
    sign.disabled = true;
    const answer = await post(`${form.action}/impression`, new FormData(form)).catch((error) => error);
    if (turn !== asked) return;
    trouble.hidden = !(answer instanceof Error);
    if (!trouble.hidden) return setTimeout(() => turn === asked && redraft(), 3000);
    newest = answer.impression;
    // Words that were written before there was any draft differ from none.
    if (!edited() || !drafted.value || newest === drafted.value) return settle(!edited());
    offer.querySelector("blockquote").textContent = newest;
    offer.hidden = false;
  }

  for (const button of offer.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      settle(button.value === "take");
      impression.focus();
      redraft(); // the scores may have changed again since the offer
    });
  }
  form.addEventListener("input", ({ target }) => target !== impression && redraft());
  redraft();
}
