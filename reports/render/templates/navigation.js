// Shows what the address names: its tab, its section, and the state of the widgets.

const tabs = all(".tab"), kinds = { try: tryIt, runs: runBrowser };
const widgets = all("[data-widget]").flatMap(widget => kinds[widget.dataset.widget]?.(widget) ?? []);

function follow() {
  const now = address(), target = document.getElementById(now.id);
  const tab = target?.closest(".tab") ?? tabs[0], switched = tab?.hidden;
  for (const one of tabs) one.hidden = one !== tab;
  for (const link of all("nav a")) link.hash === "#" + tab.id ? link.setAttribute("aria-current", "page") : link.removeAttribute("aria-current");
  widgets.forEach(update => update(now));
  if (target?.matches("details")) {
    target.open = true;
    target.scrollIntoView();
  } else if (switched || (target && !location.hash.includes("?"))) {
    scrollTo(0, 0);
  }
}

// Paper cannot scroll, so everything is unfolded, and a wide table shrinks until it fits.
const PRINTED_WIDTH = 680;
let folded = [];
addEventListener("beforeprint", () => {
  folded = all("details:not([open])");
  for (const section of folded) section.open = true;
  for (const tab of tabs) tab.hidden = false;
  widgets.forEach(update => update(address(), true));
  const tables = all("table");
  for (const table of tables) table.style.cssText = "min-width: 0; width: min-content";
  const widths = tables.map(table => table.offsetWidth);
  tables.forEach((table, index) => table.style.cssText = `--fit: ${Math.min(1, PRINTED_WIDTH / widths[index])}`);
});
addEventListener("afterprint", () => {
  for (const section of folded) section.open = false;
  follow();
});

document.body.classList.add("scripted");
all(".sortable th").forEach(header => header.onclick = () => sortBy(header));
all("pre.sh").forEach(makeCopyable);
for (const summary of all("summary")) {
  summary.onclick = () => summary.parentNode.open || history.replaceState(null, "", "#" + summary.parentNode.id);
}
const fitFigures = () => all("figure").forEach(stackPanels);
addEventListener("resize", fitFigures);
addEventListener("hashchange", follow);
fitFigures();
follow();
