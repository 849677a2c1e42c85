// The URL is the state. Filters and pickers change it in place, and the panels follow.
(() => {
  const form = document.getElementById("search");
  const announce = () => document.dispatchEvent(new Event("servescope:view"));

  function followURL() {
    const params = new URLSearchParams(location.search);
    const { q, sort, group_by: groupBy } = form?.elements ?? {};
    if (q) q.value = params.get("q") ?? "";
    if (sort) sort.value = params.get("sort") ?? sort.options[0].value;
    if (groupBy) groupBy.value = params.get("group_by") ?? "";
    announce();
  }

  // No poll redraws the links and the search outside the panels, so they take over what changes in place.
  document.addEventListener("servescope:view", () => {
    const params = new URLSearchParams(location.search);
    const finder = document.querySelector("#finder form");
    for (const name of ["range", "since", "zoom", "group_by"]) {
      const value = params.get(name);
      for (const link of document.querySelectorAll("a[data-carry]")) {
        const url = new URL(link.href);
        if (value) url.searchParams.set(name, value);
        else url.searchParams.delete(name);
        link.href = url;
      }
      finder.elements[name]?.remove();
      if (value) finder.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
    }
  });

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

  // expanded is the id of the box whose sections "Expand all" opened.
  let expanded = null;
  const sectionsOf = (id) => [...(document.getElementById(id)?.querySelectorAll("details") ?? [])];
  const setOpen = (id, open) => sectionsOf(id).forEach((details) => (details.open = open));
  const anyClosed = (id) => sectionsOf(id).some((details) => !details.open);
  document.addEventListener("click", ({ target }) => {
    const id = target.dataset.expand;
    if (!id) return;
    expanded = anyClosed(id) ? id : null;
    setOpen(id, expanded !== null);
  });
  // A poll may bring a new section. That opens too, until the viewer closes one.
  document.addEventListener("htmx:beforeSwap", () => expanded && anyClosed(expanded) && (expanded = null));
  document.addEventListener("htmx:afterSwap", () => expanded && setOpen(expanded, true));
})();
