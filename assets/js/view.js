// The URL is the state. Filters and pickers change it in place, and the panels follow.
(() => {
  const form = document.getElementById("search");
  const announce = () => document.dispatchEvent(new Event("servescope:view"));

  function followURL() {
    const params = new URLSearchParams(location.search);
    const { q, sort } = form?.elements ?? {};
    if (q) q.value = params.get("q") ?? "";
    if (sort) sort.value = params.get("sort") ?? sort.options[0].value;
    announce();
  }

  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-view]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || link.pathname !== location.pathname) return;
    event.preventDefault();
    history.pushState(null, "", link.pathname + link.search);
    if (link.hash) document.querySelector(link.hash).scrollIntoView();
    followURL();
  });
  addEventListener("popstate", followURL);

  form?.addEventListener("submit", (event) => event.preventDefault());
  form?.addEventListener("input", ({ target: field }) => {
    const url = new URL(location.href);
    url.searchParams.set(field.name, field.value);
    if (!field.value) url.searchParams.delete(field.name);
    if (field.name === "sort") url.searchParams.delete("order");
    url.searchParams.delete("page");
    history.replaceState(null, "", url);
    announce();
  });

  document.addEventListener("click", ({ target }) => {
    if (!target.dataset.expand) return;
    const sections = [...document.getElementById(target.dataset.expand).querySelectorAll("details")];
    const open = sections.some((details) => !details.open);
    sections.forEach((details) => (details.open = open));
  });
})();
