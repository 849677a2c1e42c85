// Sends the files chosen in or dropped on the upload form, shows progress, and shows the result.
(() => {
  const form = document.querySelector("form[data-upload]");
  if (!form) return;
  const [progress, outcome] = ["progress", ".outcome"].map((selector) => form.querySelector(selector));

  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const paragraph = (content, className = "") => {
    const p = element("p", { className });
    p.append(...[content].flat());
    return p;
  };
  // The console may be known by another name than its public one, so only the path is followed.
  const page = (report) => new URL(report.url).pathname;

  function show({ imports = [], summaries, known_as: knownAs, error }) {
    progress.hidden = true;
    form.reset();
    if (imports.length === 1 && !knownAs[0] && !error) return location.assign(page(imports[0]));
    const link = (report, textContent) => element("a", { href: page(report), textContent });
    outcome.replaceChildren(...imports.map((report, i) => paragraph(knownAs[i] ? ["Imported before, as ", link(report, knownAs[i])] : link(report, summaries[i]))));
    if (error) outcome.append(paragraph(error, "notice critical refused"));
    document.dispatchEvent(new Event("servescope:view"));
  }

  // Each file comes with its path, since the files of one folder may belong together.
  function send(files) {
    if (!progress.hidden) return;
    const body = new FormData();
    files.forEach(([file, path]) => body.append("file", file, path));
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    request.upload.onprogress = ({ loaded, total }) => (progress.value = loaded / total);
    request.upload.onload = () => {
      progress.removeAttribute("value");
      outcome.replaceChildren(paragraph("Reading…"));
    };
    request.onload = () => show(request.response ?? { error: `The upload was refused with HTTP ${request.status}.` });
    request.onerror = () => show({ error: "The upload broke off. Nothing was imported." });
    Object.assign(progress, { hidden: false, value: 0 });
    outcome.replaceChildren(paragraph("Uploading…"));
    request.open("POST", form.dataset.upload);
    request.send(body);
  }

  async function filesOf(entry) {
    if (entry.isFile) return [[await new Promise((resolve, reject) => entry.file(resolve, reject)), entry.fullPath.slice(1)]];
    const reader = entry.createReader();
    const found = [];
    for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) {
      for (const child of batch) found.push(...(await filesOf(child)));
    }
    return found;
  }

  form.addEventListener("change", ({ target }) => target.files.length && send([...target.files].map((file) => [file, file.webkitRelativePath || file.name])));
  for (const name of ["dragover", "dragleave", "drop"]) {
    form.addEventListener(name, (event) => {
      event.preventDefault();
      form.toggleAttribute("data-over", name === "dragover");
    });
  }
  form.addEventListener("drop", ({ dataTransfer }) => {
    const entries = [...dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
    Promise.all(entries.map(filesOf)).then((found) => send(found.flat()), (cause) => show({ error: `What was dropped cannot be read: ${cause.message}` }));
  });
})();
