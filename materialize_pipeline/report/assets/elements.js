// DOM helpers. Text is inserted only as text nodes, never as markup.

// Based on Okabe and Ito's color-blind-safe palette, ordered so that adjacent colors also differ in grayscale.
const PALETTE = ["#0072b2", "#e69f00", "#a3d5f2", "#cc79a7", "#5b1a45", "#009e73", "#f0e442", "#d55e00", "#332288"];
const UNCATEGORIZED_COLOR = "#d3d7dc";

const getElement = (id) => document.getElementById(id);

/** Hyperscript: create an element from a selector such as "td.share". A plain object in `children` sets properties. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat(Infinity).filter(Boolean)) {
    if (child.constructor === Object) Object.assign(element, child);
    else element.append(child);
  }
  return element;
}

function setChildren(element, ...children) {
  element.replaceChildren(...h("div", children).childNodes);
}

function applyStyle(element, style) {
  Object.assign(element.style, style);
  return element;
}

const createButton = (label, onclick, title = "") => h("button.plain", { type: "button", onclick, title }, label);
const createNotice = (...children) => h("p.notice", children);
const createTitle = (heading, ...aside) => h("div.title", h("h2", heading), h("span.muted", aside));

/** Create a link if `url` is http(s), and otherwise plain text. */
function createLink(label, url) {
  const isHttp = /^https?:\/\//i.test(url);
  return isHttp ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, label) : h("span", label);
}

const getColor = (category) =>
  category === UNCATEGORIZED ? UNCATEGORIZED_COLOR : PALETTE[themes.indexOf(getTheme(category)) % PALETTE.length];

function createColorBlock(selector, category, style = {}) {
  const element = h(category === UNCATEGORIZED ? `${selector}.hatched` : selector);
  return applyStyle(element, { backgroundColor: getColor(category), ...style });
}

const createSwatch = (category) => createColorBlock("i.swatch", category);

/** The element carries `key` and the unrounded `value`, which tests compare with SQL. */
function createFigure(key, value, format) {
  const element = h("data", { value }, format(value));
  element.dataset.figure = key;
  return element;
}

/** Create the buttons of a toggle group on the first call, and mark `selectedValue` as pressed. */
function renderSwitch(container, labelsByValue, selectedValue, onSelect) {
  if (!container.children.length) {
    const createOption = ([value, label]) => h("button", { value, onclick: () => onSelect(value) }, label);
    setChildren(container, Object.entries(labelsByValue).map(createOption));
  }
  for (const button of container.children) button.setAttribute("aria-pressed", button.value === selectedValue);
}
