// A poll updates values, and preserves the viewer's state: open sections, zoom, selection and focus.
(() => {
  const selection = () => (getSelection().isCollapsed ? null : getSelection());

  Object.assign(Idiomorph.defaults.callbacks, {
    // The server sends none of these, so any that are present belong to the viewer.
    beforeAttributeUpdated: (name) => !["open", "style", "data-lit", "data-copied"].includes(name),
    // Replacing selected text would drop the selection, so it waits until that is released.
    beforeNodeMorphed: (node) => !(node.nodeType === Node.TEXT_NODE && selection()?.containsNode(node, true)),
  });

  // Reordering a row drops selection and focus even so.
  let before;

  function ancestorsInPanel(node) {
    const parent = node.parentElement;
    return parent?.closest("[data-panel]") ? [parent, ...ancestorsInPanel(parent)] : [];
  }

  // If the focused control is gone, as "Next" is on the last page, the nearest one that is left takes over.
  function nearestControl(around) {
    return around.filter((box) => box.isConnected).map((box) => box.querySelector("a[href], button, summary")).find(Boolean);
  }
  document.addEventListener("htmx:beforeSwap", () => {
    const { anchorNode, anchorOffset, focusNode, focusOffset } = selection() ?? {};
    const focused = document.activeElement;
    before = { focused, around: ancestorsInPanel(focused), anchorNode, anchorOffset, focusNode, focusOffset };
  });
  document.addEventListener("htmx:afterSwap", () => {
    const { focused, around, anchorNode, anchorOffset, focusNode, focusOffset } = before;
    const next = focused.isConnected && focused.matches("a, button, summary, input, select, textarea, [tabindex]") ? focused : nearestControl(around);
    if (next !== document.activeElement) next?.focus({ preventScroll: true });
    const now = getSelection();
    if (anchorNode?.isConnected && focusNode.isConnected && (now.anchorNode !== anchorNode || now.focusNode !== focusNode)) {
      now.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
    }
  });
})();
