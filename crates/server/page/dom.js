// The page is built from nodes and never from markup, so no string can become an element.

/**
 * A new element. Strings among the children become text.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {(Node | string)[]} [children]
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, children = []) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) node.append(child);
  return node;
}

/**
 * An element of index.html.
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 * @returns {Kind}
 */
export function byId(id, kind) {
  const node = document.getElementById(id);
  if (node instanceof kind) return node;
  throw new TypeError(`#${id} is no ${kind.name}`);
}

/** While one is, keys and pastes are meant for it and not for the chat. */
export function isDialogOpen() {
  return Boolean(document.querySelector("dialog[open]"));
}

/**
 * The text to show for whatever was thrown.
 * @param {unknown} fault
 */
export function messageOf(fault) {
  return fault instanceof Error ? fault.message : String(fault);
}
