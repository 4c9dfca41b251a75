// Small helpers, and what every page does: sorting tables, copying commands, fitting figures.

function add(parent, tag, text, attributes = {}) {
  const drawn = tag === "svg" || parent instanceof SVGElement;
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (text) node.textContent = text;
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return parent.appendChild(node);
}

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const dataOf = widget => JSON.parse(widget.firstElementChild.textContent);
const spoken = name => name.replaceAll("_", " ");

// The address holds the whole view: #ID?name=value.
function address() {
  const [id, ...rest] = location.hash.slice(1).split("?");
  return { id, state: new URLSearchParams(rest.join("?")) };
}

function linkTo(id, state, changes = {}) {
  const next = new URLSearchParams(state);
  for (const [name, value] of Object.entries(changes)) value ? next.set(name, value) : next.delete(name);
  return "#" + id + (String(next) && "?" + next);
}

// Empty cells come last in either direction.
function ordered(items, textOf, sign) {
  const keyed = items.map(item => {
    const text = String(textOf(item) ?? "");
    const number = Number(text.split(" ")[0].replace("−", "-").replace(/,(?=\d{3})/g, "") || NaN);
    return { item, text, number, empty: ["", "–", "n/a"].includes(text) };
  });
  const numeric = keyed.every(key => key.empty || !isNaN(key.number));
  keyed.sort((a, b) => a.empty - b.empty || sign * (numeric ? a.number - b.number : a.text.localeCompare(b.text)));
  return keyed.map(key => key.item);
}

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  body.replaceChildren(...ordered([...body.rows], row => row.cells[header.cellIndex].textContent, sign));
}

function makeCopyable(pre) {
  const words = pre.firstChild.textContent.split(/(\s+)/);  // no line may break within a flag
  pre.firstChild.replaceChildren();
  for (const word of words) word.trim() ? add(pre.firstChild, "span", word) : pre.firstChild.append(word);
  const button = add(pre, "button", "Copy");
  button.onclick = () => {
    getSelection().selectAllChildren(pre.firstChild);
    navigator.clipboard?.writeText(pre.firstChild.textContent).then(() => button.textContent = "Copied", () => {});
  };
}

// On a phone, a figure's panels stand below one another, each as wide as the screen.
async function stackPanels(figure) {
  const panels = JSON.parse(figure.dataset.panels), image = figure.querySelector("img");
  const stacked = innerWidth < 700 && panels.length > 1;
  if (stacked === image.hidden) return;
  image.hidden = stacked;
  if (!stacked) return all("canvas", figure).forEach(canvas => canvas.remove());
  const whole = Object.assign(new Image(), { src: image.src });
  await whole.decode();
  for (const [x, y, width, height] of image.hidden && !figure.querySelector("canvas") ? panels : []) {
    const canvas = add(figure, "canvas", "", { width, height, role: "img", "aria-label": image.alt });
    canvas.getContext("2d").drawImage(whole, -x, -y);
    image.before(canvas);
  }
}
