// Paper cannot scroll, so everything is unfolded, and a wide table is cut into several.

const PRINTED_WIDTH = 670;

// A copy with these columns. Its header is plain text, which browsers repeat on each page.
function printedCopy(table, columns) {
  const copy = Object.assign(document.createElement("table"), { className: "printed" });
  const head = add(add(copy, "thead"), "tr"), body = add(copy, "tbody");
  for (const index of columns) add(head, "th", table.rows[0].cells[index].textContent);
  for (const row of table.tBodies[0].rows) add(body, "tr").append(...columns.map(index => row.cells[index].cloneNode(true)));
  return copy;
}

function cutForPaper(table) {
  const columns = [...table.rows[0].cells].flatMap(cell => cell.textContent === "compare" ? [] : [cell.cellIndex]);
  const trial = document.body.appendChild(printedCopy(table, columns));
  trial.style.cssText = "display: table; min-width: 0; width: min-content";
  const widths = new Map(columns.map((index, place) => [index, trial.rows[0].cells[place].offsetWidth]));
  trial.remove();
  const widthOf = some => some.reduce((sum, index) => sum + widths.get(index), 0);
  const keys = columns.slice(0, Number(table.dataset.keys ?? 1)), parts = [[]];
  while (widthOf(keys) > 0.6 * PRINTED_WIDTH) keys.pop();
  for (const index of columns.slice(keys.length)) {
    if (parts.at(-1).length && widthOf([...keys, ...parts.at(-1), index]) > PRINTED_WIDTH) parts.push([]);
    parts.at(-1).push(index);
  }
  table.parentNode.after(...parts.map(part => printedCopy(table, [...keys, ...part])));
}

let foldedOnScreen = null;
addEventListener("beforeprint", () => {
  if (foldedOnScreen) return;
  keepPlace();
  foldedOnScreen = all("details:not([open])");
  for (const section of foldedOnScreen) section.open = true;
  for (const tab of tabs) tab.hidden = false;
  widgets.forEach(update => update(address(), true));
  all(".scroll > table:not(.map)").forEach(cutForPaper);
  for (const map of all(".map")) {
    map.style.cssText += "; min-width: 0; width: min-content";
    map.classList.remove("wrapped");
    map.classList.toggle("wrapped", map.offsetWidth > PRINTED_WIDTH - 30);
    map.style.minWidth = map.style.width = "";
  }
});
addEventListener("afterprint", () => {
  all(".printed").forEach(copy => copy.remove());
  foldedOnScreen = null;
  follow();
});
