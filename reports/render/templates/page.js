"use strict";

function add(parent, tag, text, attributes = {}) {
  const drawn = tag === "svg" || parent instanceof SVGElement;
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (text) node.textContent = text;
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return parent.appendChild(node);
}

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const keyed = [...body.rows].map(row => {
    const text = row.cells[header.cellIndex].textContent;
    const number = Number(text.split(" ")[0].replace("−", "-").replaceAll(",", "") || NaN);
    return { row, text, number, empty: ["", "–", "n/a"].includes(text) };
  });
  const numeric = keyed.every(key => key.empty || !isNaN(key.number));
  keyed.sort((a, b) => a.empty - b.empty || sign * (numeric ? a.number - b.number : a.text.localeCompare(b.text)));
  body.replaceChildren(...keyed.map(key => key.row));
}

function scale(values, from, to) {
  const low = Math.min(...values), span = Math.max(...values) - low || 1;
  return value => from + (to - from) * (value - low) / span;
}

function scatter(parent, points, data) {
  const svg = add(parent, "svg", "", { viewBox: "0 0 300 220", role: "img", "font-size": 8 });
  const x = scale(points.map(p => p[0]), 6, 288), y = scale(points.map(p => p[1]), 214, 12);
  for (const [a, b, c] of points) {
    add(svg, "text", data.marks[c], { x: x(a), y: y(b), fill: data.colours[c % data.colours.length] });
  }
}

function curve(parent, name, epochs, values) {
  const svg = add(parent, "svg", "", { viewBox: "0 0 300 74", role: "img", "font-size": 9 });
  const x = scale(epochs, 44, 292), y = scale(values, 58, 18);
  add(svg, "text", name, { x: 44, y: 10, "font-weight": 600 });
  for (const end of new Set([Math.min(...values), Math.max(...values)])) {
    add(svg, "text", String(end), { x: 40, y: y(end) + 3, "text-anchor": "end" });
  }
  add(svg, "text", "epoch " + epochs.at(-1), { x: 292, y: 71, "text-anchor": "end" });
  const points = values.map((value, i) => x(epochs[i]) + "," + y(value)).join(" ");
  add(svg, "polyline", "", { points, fill: "none", stroke: "#333", "stroke-width": 1.5 });
}

function showCell(view, cell, data) {
  view.replaceChildren();
  add(view, "p", cell ? cell.facts : "No run has these settings.", { class: "facts" });
  if (!cell) return;
  for (const [title, src] of cell.pictures) {
    add(view, "h4", title);
    add(view, "img", "", { src, alt: title });
  }
  if (cell.scatter.length) {
    add(view, "h4", "Sampled z, where the classes differ most");
    scatter(view, cell.scatter, data);
  }
  for (const [name, epochs, values] of cell.curves) curve(view, name, epochs, values);
}

function explore(root) {
  const data = JSON.parse(root.firstElementChild.textContent);
  for (const start of data.start) {
    const pane = add(root, "div", "", { class: "pane" });
    const menus = data.factors.map(([name, levels], i) => {
      const menu = add(add(pane, "label", name), "select");
      for (const level of levels) add(menu, "option", level);
      menu.selectedIndex = start[i];
      return menu;
    });
    const view = add(pane, "div");
    const chosen = cell => cell.at.every((level, i) => level === null || level === menus[i].selectedIndex);
    const draw = () => showCell(view, data.cells.find(chosen), data);
    pane.addEventListener("change", draw);
    draw();
  }
}

for (const header of document.querySelectorAll("th")) header.addEventListener("click", () => sortBy(header));
document.querySelectorAll(".explorer").forEach(explore);
