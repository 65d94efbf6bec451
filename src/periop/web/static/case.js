// The notes open at the first strong sign, or else at the first that says anything.
const notes = document.querySelector("[data-notes]");
const first = notes.querySelector("[data-telling]") ?? notes.querySelector("details[open]");
if (first && !location.hash) notes.scrollTop = first.offsetTop - notes.querySelector("h2").offsetHeight;

// A criterion belongs to one depth.
const { depth, criterion } = document.getElementById("decide").elements;
depth.addEventListener("change", () => (criterion.value = ""));
