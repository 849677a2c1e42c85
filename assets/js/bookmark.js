// Bookmarks of CacheRoute's own UI look like /#/instances/<id>, and a server never sees that part.
(() => {
  function follow() {
    const [, encoded] = location.hash.match(/^#\/instances\/(.+)/) ?? [];
    const home = document.querySelector(".brand");
    if (!encoded || !home) return;
    const id = new URLSearchParams(`id=${encoded.replace(/[+&]/g, encodeURIComponent)}`).get("id");
    // Browsers resolve a path segment of dots.
    location.replace(`${home.pathname}instances/${/^\.\.?$/.test(id) ? "?id=" : ""}${encodeURIComponent(id)}`);
  }
  follow();
  addEventListener("hashchange", follow);
})();
