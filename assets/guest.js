// When a panel is embedded in another site, a poll replaces all of it. This restores the viewer's open
// sections and scroll positions, and touches nothing outside the panels.
(() => {
  if (window.servescopeGuest) return;
  window.servescopeGuest = true;

  const kept = new WeakMap();
  const parts = (panel) => [...panel.querySelectorAll("details, .scroll, pre, summary, a")];
  const keyOf = (part) => [part.tagName, part.closest("[data-id]")?.dataset.id, part.getAttribute("href") ?? part.ariaLabel].join();

  function remember({ target }) {
    const panel = target.closest?.(".servescope > .guest");
    if (!panel) return;
    if (!kept.has(panel)) new MutationObserver(() => restore(panel)).observe(panel, { childList: true });
    kept.set(panel, new Map(parts(panel).map((part) => [
      keyOf(part), { open: part.open, left: part.scrollLeft, top: part.scrollTop, focused: part === document.activeElement },
    ])));
  }

  function restore(panel) {
    for (const part of parts(panel)) {
      const state = kept.get(panel).get(keyOf(part));
      if (state?.open) part.open = true;
      if (state?.left || state?.top) part.scrollTo(state.left, state.top);
      if (state?.focused && document.activeElement === document.body) part.focus({ preventScroll: true });
    }
  }

  // htmx 2 drops a reply with an error status. One that the console wants swapped in says why the panel is gone.
  document.addEventListener("htmx:beforeSwap", ({ target, detail }) => {
    if (!target.matches?.(".servescope > .guest") || !detail.xhr?.getResponseHeader("HX-Reswap")) return;
    Object.assign(detail, { shouldSwap: true, isError: false });
  }, true);

  // htmx 2 and htmx 4 name the event differently.
  for (const name of ["htmx:beforeSwap", "htmx:before:swap"]) document.addEventListener(name, remember, true);
})();
