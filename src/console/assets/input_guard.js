// Prevents accidental clicks and key presses on buttons that a redraw has moved or added.

const POINTER_BLOCK_MS = 600;

/**
 * Ignores the second click of a double click on a button, because the first click may have put a
 * different button under the pointer.
 */
export function ignoreDoubleClicks() {
  /** @param {MouseEvent} event */
  const handleClick = (event) => {
    if (event.detail < 2 || !(event.target instanceof Element && event.target.closest("button")))
      return;
    event.preventDefault();
    event.stopPropagation();
  };
  document.addEventListener("click", handleClick, { capture: true });
}

/**
 * Makes `button` ignore pointer events for `POINTER_BLOCK_MS`.
 * @param {Element} button
 */
export function blockPointerBriefly(button) {
  button.animate({ opacity: [0.45, 1], pointerEvents: ["none", "none"] }, POINTER_BLOCK_MS);
}

/** @param {Element} root */
function getButtonPositions(root) {
  return new Map(
    [...root.querySelectorAll(".actions button")].map((button) => {
      const { x, y } = button.getBoundingClientRect();
      return [button, `${Math.round(x)} ${Math.round(y)}`];
    }),
  );
}

/**
 * Runs `draw`, and briefly blocks the pointer on each `.actions` button in `root` that was moved or
 * added. If `draw` removes the focused element, focus moves to its innermost `data-anchor` ancestor
 * that still exists (matched by name), or to `root`, never to another button.
 * @param {HTMLElement} root
 * @param {() => void} draw
 */
export function drawWithInputGuard(root, draw) {
  const previousPositions = getButtonPositions(root);
  const focusedElement = document.activeElement;
  const anchors = [...root.querySelectorAll("[data-anchor]")].filter((anchor) =>
    anchor.contains(focusedElement),
  );
  const hadFocus = root.contains(focusedElement);
  draw();
  for (const [button, position] of getButtonPositions(root)) {
    if (previousPositions.get(button) !== position) blockPointerBriefly(button);
  }
  if (!hadFocus || focusedElement?.isConnected) return;
  const anchorNames = anchors
    .reverse()
    .map((anchor) => CSS.escape(anchor.getAttribute("data-anchor") ?? ""));
  const focusTarget = anchorNames
    .map((name) => root.querySelector(`[data-anchor="${name}"]`))
    .find(Boolean);
  (focusTarget instanceof HTMLElement ? focusTarget : root).focus({ preventScroll: true });
}
