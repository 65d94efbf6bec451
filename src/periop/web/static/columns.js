// Choosing another table for a file brings that table's columns.
const form = document.getElementById("columns");
form.addEventListener("change", ({ target }) => {
  if (!target.dataset.sheet) return;
  form.elements.at.value = target.dataset.sheet;
  form.submit();
});

const zone = form.elements.timezone;
if (zone && !zone.value) {
  const here = Intl.DateTimeFormat().resolvedOptions().timeZone;
  // A computer set to UTC says nothing of where the hospital is.
  if (here !== "UTC" && [...zone.options].some((option) => option.value === here)) zone.value = here;
}
