// Runs before the first paint, so that the page never flashes in the other theme.
(() => {
  // A browser may deny a framed page its storage, and then throws on any use of it.
  window.servescopeSettings = {
    get(name) {
      try {
        return localStorage.getItem(`servescope-${name}`);
      } catch {
        return null;
      }
    },
    set(name, value) {
      try {
        localStorage.setItem(`servescope-${name}`, value);
      } catch {
        // The choice then lasts as long as the page.
      }
    },
  };

  const root = document.documentElement;
  root.classList.add("with-script");
  root.dataset.theme ||= servescopeSettings.get("theme") ?? "";

  document.addEventListener("click", (event) => {
    if (event.target.id !== "theme") return;
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = dark ? "light" : "dark";
    servescopeSettings.set("theme", root.dataset.theme);
  });
})();
