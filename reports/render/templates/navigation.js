// Shows what the address names: its tab, its section, and the state of the widgets.

const tabs = all(".tab"), kinds = { try: tryIt, runs: runBrowser };
const widgets = all("[data-widget]").flatMap(widget => kinds[widget.dataset.widget]?.(widget) ?? []);

// Tabs differ in length and sections fold, so the browser cannot find the reader's place by itself.
function keepPlace() {
  if (foldedOnScreen || location.href !== followed) return;
  const open = all("details[open]").map(section => section.id), inner = all(".scroll").map(box => box.scrollTop);
  history.replaceState({ top: scrollY, open, inner, ticked }, "");
}

function rewriteAddress(hash) {
  history.replaceState(history.state, "", hash);
  followed = location.href;
}

async function fit() {
  for (const map of foldedOnScreen ? [] : all(".map")) {
    map.classList.remove("wrapped");
    map.classList.toggle("wrapped", map.offsetWidth > map.parentNode.clientWidth + 1);
  }
  await Promise.all(all("figure").map(stackPanels));
}

let followed = "";
async function follow() {
  const now = address(), target = document.getElementById(now.id), place = history.state;
  const tab = target?.closest(".tab") ?? tabs[0], switched = tab?.hidden;
  for (const one of tabs) one.hidden = one !== tab;
  for (const link of all("nav a")) link.hash === "#" + tab.id ? link.setAttribute("aria-current", "page") : link.removeAttribute("aria-current");
  if (place) {  // Back, Forward or a reload
    for (const section of all("details")) section.open = place.open.includes(section.id);
    ticked = place.ticked;
  } else if (target?.matches("details")) {
    target.open = true;
  }
  widgets.forEach(update => update(now));
  followed = "";
  const shown = location.href;
  await fit();
  if (location.href !== shown) return;  // the reader has moved on, and that place is another
  if (place) {
    all(".scroll").forEach((box, index) => box.scrollTop = place.inner[index] ?? 0);
    scrollTo(0, place.top);
  } else if (target?.matches("details")) {
    target.scrollIntoView();
  } else if (switched || (target && !location.hash.includes("?"))) {
    scrollTo(0, 0);
  }
  followed = location.href;
  keepPlace();
}

document.body.classList.add("scripted");
all(".sortable th").forEach(header => header.onclick = () => sortBy(header));
all("pre.sh").forEach(makeCopyable);
for (const summary of all("summary")) {
  const section = summary.parentNode;
  summary.onclick = () => rewriteAddress("#" + (section.open ? section.closest(".tab")?.id ?? "" : section.id));
}
history.scrollRestoration = "manual";
for (const moment of ["click", "change", "toggle", "scrollend"]) addEventListener(moment, keepPlace, true);
for (const moment of ["resize", "toggle"]) addEventListener(moment, fit, true);
addEventListener("hashchange", follow);
// Until the images have their size, the page is too short, and the browser may still jump to the address.
const start = history.state;
addEventListener("load", () => start && (history.replaceState(start, ""), follow()));
follow();
