// Copy buttons. data-copy names an element, and data-copy-url a document to fetch.
(() => {
  // navigator.clipboard exists only on HTTPS and localhost; the copy command works over plain HTTP too.
  async function copy(text) {
    if (navigator.clipboard) return navigator.clipboard.writeText(text);
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    const copied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    if (!copied) throw new Error("the browser refused");
  }

  async function textFor({ copy: id, copyUrl }) {
    if (id) return document.getElementById(id).textContent;
    const reply = await fetch(new URL(copyUrl, location.origin), { redirect: "error" });
    if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
    return reply.text();
  }

  document.addEventListener("click", async ({ target: button }) => {
    if (!button.matches("[data-copy], [data-copy-url]")) return;
    button.dataset.copied = await textFor(button.dataset).then(copy).then(() => "Copied", () => "Failed");
    setTimeout(() => delete button.dataset.copied, 2000);
  });
})();
