// Sends each file as it is, so that the server can write it straight into the workspace.
const drop = document.querySelector(".drop");
const [chooser, bar, error] = ["input", "progress", ".error"].map((selector) => drop.querySelector(selector));

function send(file, progressed) {
  return new Promise((resolve, reject) => {
    if (file.size > Number(drop.dataset.largest)) return reject(`${file.name} is larger than the limit for one file.`);
    const request = new XMLHttpRequest();
    request.open("PUT", "/import/files");
    request.responseType = "json";
    request.setRequestHeader("Accept", "application/json");
    request.setRequestHeader("X-CSRF-Token", document.body.dataset.csrf);
    request.setRequestHeader("X-File-Name", encodeURIComponent(file.name));
    request.upload.onprogress = (event) => progressed(event.loaded);
    request.onload = () => (request.status === 200 ? resolve() : reject(request.response?.detail ?? `${file.name} was refused.`));
    request.onerror = () => reject(`${file.name} could not be sent. If it is a folder, drop the files in it.`);
    request.send(file);
  });
}

async function upload(files) {
  const refusals = [];
  let sent = 0;
  Object.assign(bar, { hidden: false, value: 0, max: files.reduce((total, file) => total + file.size, 1) });
  for (const file of files) {
    await send(file, (bytes) => (bar.value = sent + bytes)).catch((reason) => refusals.push(reason));
    sent += file.size;
  }
  if (refusals.length === files.length) {
    bar.hidden = true;
    return Object.assign(error, { hidden: false, textContent: refusals.join("\n") });
  }
  if (refusals.length) alert(refusals.join("\n"));
  location.reload();
}

chooser.addEventListener("change", () => chooser.files.length && upload([...chooser.files]));
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    event.preventDefault();
    drop.classList.toggle("over", name === "dragover");
    if (name === "drop" && event.dataTransfer.files.length) upload([...event.dataTransfer.files]);
  });
}
