// @ts-check
// Building the page. Text only ever becomes a text node or the value of an attribute.

/** @typedef {Node | string | null | undefined | false} Child */

const SHAPES = ["svg", "g", "rect", "title"];

/**
 * Control characters, and those that reverse a line, are spelled out.
 * @param {string} text
 */
export function printable(text) {
  const spell = (/** @type {string} */ char) => `\\u{${char.charCodeAt(0).toString(16)}}`;
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, spell);
}

/**
 * @param {string} name A tag with its classes, as in `p.faint`.
 * @param {Record<string, string | number>} attributes
 * @param {...Child} children
 */
export function make(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".").filter(Boolean);
  const element = SHAPES.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  element.append(...nodes(children));
  return element;
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flatMap((child) => {
    if (!child) return [];
    return typeof child === "string" ? document.createTextNode(printable(child)) : child;
  });
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function typed(id, type) {
  const element = document.getElementById(id);
  if (element instanceof type) return element;
  throw new Error(`the page lacks #${id}`);
}

/** @param {string} id */
export function part(id) {
  return typed(id, HTMLElement);
}

/**
 * Gives a part of the page this content. What is there already stays, and with it the focus, the
 * selection and the scroll position. Elements with a `data-key` are known again by it.
 * @param {string} id
 * @param {...Child} children
 */
export function show(id, ...children) {
  patch(part(id), nodes(children));
}

/**
 * @param {Node} parent
 * @param {Node[]} wanted
 */
function patch(parent, wanted) {
  const identity = (/** @type {Node} */ node) =>
    `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : null}`;
  const spare = [...parent.childNodes];
  const kept = wanted.map((node) => {
    const index = spare.findIndex((old) => identity(old) === identity(node));
    return index < 0 ? node : update(spare.splice(index, 1)[0], node);
  });
  for (const old of spare) old.remove();
  kept.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

/**
 * @param {Node} old
 * @param {Node} wanted
 */
function update(old, wanted) {
  if (old.isEqualNode(wanted)) return old;
  if (old instanceof Element && wanted instanceof Element) {
    for (const name of old.getAttributeNames()) {
      if (!wanted.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of wanted.attributes) old.setAttribute(name, value);
    patch(old, [...wanted.childNodes]);
  } else {
    old.nodeValue = wanted.nodeValue;
  }
  return old;
}

/**
 * @param {string[]} head Each column's title, with the classes of its cells: `Size.number`.
 * @param {{key: string, cells: Child[][]}[]} rows
 */
export function table(head, rows) {
  const columns = head.map((column) => column.split("."));
  const classes = (/** @type {number} */ index) => columns[index].slice(1).join(".");
  const titles = columns.map(([title], index) => make(`th.${classes(index)}`, { scope: "col" }, title));
  const body = rows.map(({ key, cells }) =>
    make("tr", { "data-key": key }, ...cells.map((cell, index) => make(`td.${classes(index)}`, {}, ...cell))),
  );
  return make("table", {}, make("thead", {}, make("tr", {}, ...titles)), make("tbody", {}, ...body));
}
