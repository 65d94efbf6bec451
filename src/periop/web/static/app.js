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
