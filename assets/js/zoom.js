// Dragging across a chart puts that time into the URL, which every chart on the page follows.
(() => {
  if (document.querySelector("main.framed")) return; // its URL may be signed
  const LEAST_PX = 6;
  const LEAST_S = 10;

  const band = Object.assign(document.createElement("div"), { className: "chart-selection" });
  let drag;

  const within = (x) => Math.max(drag.plot.left, Math.min(x, drag.plot.right));
  const edges = (event) => [drag.x, within(event.clientX)].sort((a, b) => a - b);

  function cancel() {
    drag = null;
    band.remove();
  }

  // A finger moves the readout instead.
  document.addEventListener("pointerdown", (event) => {
    const chart = event.target.closest("[data-panel] svg.chart[data-readout]");
    if (!chart || event.button !== 0 || event.pointerType === "touch" || event.target.closest("a")) return;
    const { from, skipped, span, zones } = JSON.parse(chart.dataset.readout);
    if (!span) return; // its axis is not time
    event.preventDefault();
    // A run's charts count from its start.
    drag = { name: zones ? "zoom" : "elapsed", from: zones ? from : (skipped ?? 0), span, plot: chart.querySelector(".chart-plot").getBoundingClientRect() };
    drag.x = within(event.clientX);
  });

  document.addEventListener("pointermove", (event) => {
    if (!drag) return;
    const [left, right] = edges(event);
    Object.assign(band.style, { left: `${left}px`, width: `${right - left}px`, top: `${drag.plot.top}px`, height: `${drag.plot.height}px` });
    if (!band.isConnected) document.body.append(band);
  });

  document.addEventListener("pointerup", (event) => {
    if (!drag) return;
    const [left, right] = edges(event);
    const [from, to] = [left, right].map((x) => Math.round((drag.from + ((x - drag.plot.left) / drag.plot.width) * drag.span) / 1000));
    const { name } = drag;
    cancel();
    if (right - left < LEAST_PX) return;
    const url = new URL(location.href);
    const start = Math.max(0, Math.min(from, to - LEAST_S));
    url.searchParams.set(name, `${start}-${Math.max(to, start + LEAST_S)}`);
    history.pushState(null, "", url);
    document.dispatchEvent(new Event("servescope:view"));
  });

  document.addEventListener("pointercancel", cancel);
  document.addEventListener("keydown", (event) => event.key === "Escape" && cancel());
})();
