// Making elements. Every string is set as text, so that no name is ever read as markup.
const $ = id => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const largest = (values, least) => values.reduce((most, each) => Math.max(most, each), least);

function add(parent, tag, text = "", attributes = {}) {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  element.textContent = text;
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function addSvg(parent, attributes) {
  const svg = parent.appendChild($("svg").content.firstChild.cloneNode());
  for (const [name, value] of Object.entries(attributes)) svg.setAttribute(name, value);
  return svg;
}

function emptied(id) {
  $(id).replaceChildren();
  return $(id);
}

/** Show the tooltip beside a pointer event, or hide it if there is no text. */
function showTip(text, {clientX, clientY} = {}) {
  const tip = $("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  const place = (at, length, room) => at + 18 + length < room ? at + 18 : at - 14 - length;
  const {clientWidth, clientHeight} = document.documentElement;
  tip.style.left = `${Math.max(place(clientX, tip.offsetWidth, clientWidth), 0)}px`;
  tip.style.top = `${Math.max(place(clientY, tip.offsetHeight, clientHeight), 0)}px`;
}
