// What every page does. Each also works by its links and buttons alone.
const periop = {
  // JSON from the app. A poll does not count as activity, so it cannot keep an idle session open.
  async ask(path, { poll = false, headers = {}, ...options } = {}) {
    headers = { Accept: "application/json", "X-CSRF-Token": document.body.dataset.csrf, ...headers };
    if (poll) headers["X-Periop-Poll"] = "1";
    const response = await fetch(path, { ...options, headers });
    if (response.status === 401) location.reload();
    const answer = await response.json();
    if (!response.ok) throw new Error(answer.detail);
    return answer;
  },
};

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-print]")) print();
  if (target.dataset.ticks) {
    for (const box of target.form.querySelectorAll(`[name="${target.dataset.ticks}"]`)) box.checked = target.checked;
  }
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) return document.getElementById("decide")?.requestSubmit();
  const typing = target.matches("textarea, select, input:not([type=radio], [type=checkbox])");
  if (typing && key === "Escape") target.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const control = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
  if (!control) return;
  event.preventDefault();
  control.focus();
  control.click();
});

// Work in the background: a page that waits for it moves on, and one that is being read offers to.
async function watch(element) {
  const state = await periop.ask(element.dataset.watch, { poll: true }).catch(() => null);
  const bar = element.querySelector("progress");
  if (state?.finished) return bar ? location.reload() : (element.querySelector("a").hidden = false);
  if (bar) {
    const count = state?.total ? `${state.done.toLocaleString()} of ${state.total.toLocaleString()}` : state?.done || "";
    element.querySelector("[data-doing]").textContent = state ? `${state.doing} ${count}` : "The server is not answering.";
    if (state?.total) bar.value = state.done / state.total;
    else bar.removeAttribute("value");
  }
  setTimeout(watch, 600, element);
}
document.querySelectorAll("[data-watch]").forEach(watch);

// Reading and typing keep a session open. Once it has ended, no chart is left on the screen.
if ("signedIn" in document.body.dataset) {
  let active = false;
  for (const name of ["keydown", "pointerdown", "wheel"]) addEventListener(name, () => (active = true), { passive: true });
  setInterval(() => {
    periop.ask("/session", { poll: !active }).catch(() => {});
    active = false;
  }, 30_000);
}

// Mistakes in a guideline are reported by line.
for (const source of document.querySelectorAll("textarea.source")) {
  source.addEventListener("selectionchange", () => {
    const line = source.value.slice(0, source.selectionStart).split("\n").length;
    document.querySelector("[data-line]").textContent = `The cursor is on line ${line}.`;
  });
}
