// Shows what the address names: its tab, its section, and the state of the widgets.

const tabs = all(".tab"), kinds = { try: tryIt, runs: runBrowser };
const widgets = all("[data-widget]").flatMap(widget => kinds[widget.dataset.widget]?.(widget) ?? []);

function follow() {
  const now = address(), target = document.getElementById(now.id);
  const tab = target?.closest(".tab") ?? tabs[0], switched = tab?.hidden;
  for (const one of tabs) one.hidden = one !== tab;
  for (const link of all("nav a")) link.hash === "#" + tab.id ? link.setAttribute("aria-current", "page") : link.removeAttribute("aria-current");
  widgets.forEach(update => update(now));
  if (target?.matches("details")) target.open = true;
  if (history.state?.top !== undefined) {  // Back, Forward or a reload
    scrollTo(0, history.state.top);
  } else if (target?.matches("details")) {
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
  const section = summary.parentNode;
  summary.onclick = () => history.replaceState(null, "", "#" + (section.open ? section.closest(".tab")?.id ?? "" : section.id));
}
const fitFigures = () => all("figure").forEach(stackPanels);
addEventListener("resize", fitFigures);
addEventListener("hashchange", follow);
// Tabs differ in length, so the browser cannot find the reader's place again by itself.
history.scrollRestoration = "manual";
const keepPlace = () => history.replaceState({ top: scrollY }, "");
for (const leaving of ["click", "change", "scrollend"]) addEventListener(leaving, keepPlace, true);
fitFigures();
follow();
