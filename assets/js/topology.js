// Pan, zoom and neighbour highlighting for the topology. The drawing itself comes from the server.
(() => {
  const fitted = { x: 0, y: 0, scale: 1 };
  let view = fitted;
  let drag = null;
  const graph = () => document.getElementById("graph");

  function show(next) {
    view = next;
    if (!graph()) return;
    graph().style.transform = view === fitted ? "" : `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
    // While it all fits, a finger scrolls the page.
    graph().parentElement.style.touchAction = view === fitted ? "" : "none";
  }

  // The point at (x, y) from the viewport's centre stays where it is.
  function zoom(factor, x = 0, y = 0) {
    const scale = Math.min(8, Math.max(0.5, view.scale * factor));
    const ratio = scale / view.scale;
    show({ x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio, scale });
  }

  document.addEventListener("click", (event) => {
    const action = event.target.dataset.zoom;
    if (action === "fit") show(fitted);
    else if (action) zoom(action === "in" ? 1.4 : 1 / 1.4);
    // Letting go of a drag over a node is not a click on it.
    if (drag?.moved && event.detail) event.preventDefault();
    drag = null;
  });

  document.getElementById("topology-panel")?.addEventListener("wheel", (event) => {
    const box = event.target.closest(".viewport")?.getBoundingClientRect();
    if (!box || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 300), event.clientX - box.x - box.width / 2, event.clientY - box.y - box.height / 2);
  }, { passive: false });

  document.addEventListener("pointerdown", (event) => {
    drag = event.target.closest(".viewport") && { from: view, x: event.clientX, y: event.clientY, held: true, moved: false };
  });
  document.addEventListener("pointermove", (event) => {
    if (!drag?.held) return;
    const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
    drag.moved ||= Math.hypot(dx, dy) > 4;
    if (drag.moved) show({ x: drag.from.x + dx, y: drag.from.y + dy, scale: drag.from.scale });
  });
  document.addEventListener("pointerup", () => drag && (drag.held = false));
  document.addEventListener("pointercancel", () => {
    if (drag?.held) show(drag.from);
    drag = null;
  });
  document.addEventListener("dragstart", (event) => drag && event.preventDefault());

  function highlight({ target }) {
    document.querySelectorAll("[data-lit]").forEach((element) => delete element.dataset.lit);
    const node = target.closest(".node");
    if (!node) return;
    const edges = [...graph().querySelectorAll(`[data-ends~="${node.id}"]`)];
    const neighbours = edges.flatMap((edge) => edge.dataset.ends.split(" ")).map((id) => document.getElementById(id));
    [graph(), node, ...edges, ...neighbours].forEach((element) => (element.dataset.lit = ""));
  }
  document.addEventListener("pointerover", highlight);
  document.addEventListener("focusin", highlight);
})();
