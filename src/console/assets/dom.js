// Creates DOM elements, and updates a page in place while preserving focus and selection. Strings
// always become text nodes, so data from the API is never parsed as HTML.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: MouseEvent) => unknown)>} Attributes */

/**
 * Flattens `child` to a list of nodes, omitting false, null, undefined and empty strings.
 * @param {Child} child
 * @returns {Node[]}
 */
function toNodes(child) {
  if (Array.isArray(child)) return child.flatMap(toNodes);
  if (child === false || child == null || child === "") return [];
  return [child instanceof Node ? child : new Text(String(child))];
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...toNodes(children));
  return element;
}

/**
 * Creates an HTML element, in the hyperscript convention. A function in `attributes` becomes an
 * event handler; false, null and undefined values are omitted.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

/**
 * Creates an SVG element. The parameters are the same as those of `h`.
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return populateElement(
    document.createElementNS("http://www.w3.org/2000/svg", tag),
    attributes,
    children,
  );
}

/**
 * Updates the children of `parent` to match `children`. Existing nodes are reused, which preserves
 * focus, selection and scroll position. Nodes are matched by tag and `data-key`, then by index
 * among equal siblings.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function updateChildren(parent, ...children) {
  const oldNodes = indexByKey([...parent.childNodes]);
  const newNodes = indexByKey(toNodes(children));
  for (const [key, node] of oldNodes) if (!newNodes.has(key)) parent.removeChild(node);
  /** @type {Node | null} */
  let cursor = parent.firstChild;
  for (const [key, newNode] of newNodes) {
    const oldNode = oldNodes.get(key);
    if (oldNode) updateNode(oldNode, newNode);
    const node = oldNode ?? newNode;
    // Moving `node` would lose its focus or selection, so remove its preceding siblings instead.
    while (cursor && cursor !== node && node.parentNode === parent && hasFocusOrSelection(node)) {
      const skippedNode = cursor;
      cursor = cursor.nextSibling;
      parent.removeChild(skippedNode);
    }
    if (node === cursor) cursor = node.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}

/** @param {Node} node */
function hasFocusOrSelection(node) {
  return node.contains(document.activeElement) || node.contains(getSelection()?.anchorNode ?? null);
}

/**
 * Maps a unique key to each of `siblings`, in order.
 * @param {Node[]} siblings
 */
function indexByKey(siblings) {
  /** @type {Map<string, number>} */
  const occurrenceCounts = new Map();
  return new Map(
    siblings.map((node) => {
      const key = `${node.nodeName} ${node instanceof Element && node.getAttribute("data-key")}`;
      const count = occurrenceCounts.get(key) ?? 0;
      occurrenceCounts.set(key, count + 1);
      return [`${count} ${key}`, node];
    }),
  );
}

/**
 * Copies the attributes, click handler and children of `newNode` to `oldNode`.
 * @param {Node} oldNode
 * @param {Node} newNode
 */
function updateNode(oldNode, newNode) {
  if (oldNode === newNode) return;
  if (!(oldNode instanceof Element && newNode instanceof Element)) {
    if (oldNode.nodeValue !== newNode.nodeValue) oldNode.nodeValue = newNode.nodeValue;
    return;
  }
  for (const name of oldNode.getAttributeNames()) {
    // The user controls the `open` attribute of a <details>.
    if (!newNode.hasAttribute(name) && name !== "open") oldNode.removeAttribute(name);
  }
  for (const { name, value } of newNode.attributes) {
    if (oldNode.getAttribute(name) !== value) oldNode.setAttribute(name, value);
  }
  if (oldNode instanceof HTMLElement && newNode instanceof HTMLElement)
    oldNode.onclick = newNode.onclick;
  updateChildren(oldNode, [...newNode.childNodes]);
}

/**
 * Renders a form that calls `onSubmit` instead of navigating.
 * @param {Attributes} attributes
 * @param {() => void} onSubmit
 * @param {Child[]} children
 */
export function renderForm(attributes, onSubmit, ...children) {
  const element = h("form", attributes, children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    onSubmit();
  });
  return element;
}
