// The table of all runs. Its filters, its order and the runs that are open live in the address.

const PAGE = 100;
let ticked = [];  // they stay so under any filter, and while another tab is shown

function runBrowser(widget) {
  const data = dataOf(widget), byId = new Map(data.runs.map(run => [run.id, run]));
  let pictures, state = new URLSearchParams(), opened = "";
  const go = changes => location.hash = linkTo("runs", state, changes);
  const columns = [
    ["run", run => run.id],
    ["findings", run => run.findings.join(" ") || (run.status === "complete" ? "" : run.status)],
    ...data.settings.map(name => ["s." + name, run => run.settings[name]]),
    ...data.metrics.map((name, index) => [name, run => run.metrics[index]]),
  ];
  const filters = [
    ["finding", run => run.findings.length ? run.findings : [run.status === "complete" ? "none" : run.status]],
    ...data.settings.map(name => ["s." + name, run => name in run.settings ? [run.settings[name]] : []]),
  ];
  const titleOf = key => key.replace(/^s\./, "");

  const details = add(widget, "div"), controls = add(widget, "div", "", { class: "controls" });
  const menus = filters.flatMap(([key, valuesOf]) => {
    const values = ordered([...new Set(data.runs.flatMap(valuesOf))], value => value, 1);
    if (values.length > 40 || (values.length < 2 && key !== "finding")) return [];
    const menu = add(add(controls, "label", titleOf(key)), "select", "", { autocomplete: "off", name: key, "aria-label": titleOf(key) });
    add(menu, "option", "any", { value: "" });
    for (const value of values) add(menu, "option", key === "finding" ? spoken(value) : value, { value });
    menu.onchange = () => go({ [key]: menu.value, open: "", ...(key === "s.seed" || key === "finding" ? {} : { setting: "" }) });
    return [menu];
  });
  const search = add(add(controls, "label", "search"), "input", "", { type: "search", autocomplete: "off" });
  search.oninput = () => {
    rewriteAddress(linkTo("runs", state, { q: search.value }));
    update(address());
  };
  const count = add(widget, "p", "", { class: "small", role: "status" });
  const table = add(add(widget, "div", "", { class: "scroll runs" }), "table");
  const head = add(add(table, "thead"), "tr"), body = add(table, "tbody");
  add(head, "th", "compare");
  for (const [key] of columns) {
    add(add(head, "th", "", { "data-key": key, title: data.meanings[titleOf(key)] ?? "" }), "button", titleOf(key)).onclick = () => go({ sort: state.get("sort") === key ? "-" + key : key });
  }
  const more = add(add(table.parentNode, "p", "", { class: "more" }), "button");
  more.onclick = () => go({ rows: (Number(state.get("rows")) || PAGE) + 5 * PAGE });
  const meanings = add(table.parentNode, "p", "", { class: "small meanings" });
  for (const [name, words] of Object.entries(data.meanings)) add(meanings, "b", name).after(`: ${words}. `);

  const spaced = run => Object.entries(run.settings).map(pair => pair.join("=").toLowerCase()).filter(pair => pair.includes(" "));
  const rest = (run, words) => spaced(run).reduce((text, pair) => text.replace(pair, ""), words);

  // NAME=VALUE has to match a setting exactly. Any other word may be a part of anything.
  function has(run, word) {
    const settings = Object.entries({ ...data.fixed, ...run.settings }).map(pair => pair.map(text => text.toLowerCase()));
    const [name, value] = word.split(/=(.*)/), same = (a, b) => a.replaceAll("-", "_") === b.replaceAll("-", "_");
    if (value) return settings.some(([key, own]) => same(key, name) && (own === value || Number(own) === Number(value)));
    const words = [run.id, run.status, ...run.findings.flatMap(one => [one, data.marks[one]]), ...Object.entries(run.settings).map(([key, own]) => `${key}=${own}`).map(text => word.endsWith("=") ? text : text.replace(/^.*?=/, ""))];
    return words.some(text => text?.toLowerCase().includes(word));
  }

  function matching() {
    const [group, setting, words] = [data.groups[state.get("figure") ?? state.get("in")], state.get("setting"), state.get("q")?.toLowerCase().replace(/\s*=\s*/g, "=")];
    const runs = (Array.isArray(group?.runs) ? group.runs.map(index => data.runs[index]) : data.runs).filter(run =>
      (!setting || run.setting === setting)
      && filters.every(([key, valuesOf]) => !state.has(key) || valuesOf(run).includes(state.get(key)))
      && (!words || rest(run, words).split(/,?\s+/).every(word => has(run, word))));
    const sort = state.get("sort") ?? "", column = columns.find(([key]) => key === sort.replace(/^-/, ""));
    const lost = (state.has("figure") && !group) || menus.some(menu => state.has(menu.name) && menu.selectedIndex < 0);
    const among = lost ? " (this link asks for something that the page no longer has)" : group ? ` in “${group.title}”` : setting ? ", which differ only in their seed" : "";
    return [column ? ordered(runs, column[1], sort[0] === "-" ? -1 : 1) : runs, among];
  }

  function tick(ids) {
    ticked = ids;
    go({ open: "", compare: ids.join(",") });
  }

  function addRow(run, open) {
    const row = add(body, "tr", "", open.includes(run.id) ? { class: "current" } : {});
    const box = add(add(row, "td"), "input", "", { type: "checkbox", "aria-label": "compare " + run.id });
    box.checked = ticked.includes(run.id);
    box.onchange = () => tick(box.checked ? [...ticked, run.id].slice(-2) : ticked.filter(id => id !== run.id));
    add(add(row, "td"), "a", run.id, { href: linkTo("runs", state, { open: run.id }) });
    badges(add(row, "td"), run);
    for (const [, of] of columns.slice(2)) add(row, "td", of(run));
    row.onclick = event => event.target.closest("a, input") || go({ open: run.id });
  }

  function update(now, whole = false) {
    state = now.id === "runs" ? now.state : new URLSearchParams();
    const named = key => (state.get(key) ?? "").split(",").filter(id => byId.has(id)).slice(0, 2);
    if (state.has("compare")) ticked = named("compare");
    if (now.id === "runs" && ticked.length && !state.has("compare")) {
      state.set("compare", ticked.join(","));
      rewriteAddress(linkTo("runs", state));
    }
    const open = named(state.has("open") ? "open" : "compare");
    for (const menu of menus) menu.value = state.get(menu.name) ?? "";
    search.value = state.get("q") ?? "";
    for (const header of all("[data-key]", head)) {
      const order = { [header.dataset.key]: "ascending", ["-" + header.dataset.key]: "descending" }[state.get("sort")];
      order ? header.setAttribute("aria-sort", order) : header.removeAttribute("aria-sort");
    }
    const [runs, among] = matching(), shown = whole ? runs : runs.slice(0, Number(state.get("rows")) || PAGE);
    count.replaceChildren(`${runs.length} of ${data.runs.length} runs${among}. Click a run to open it, or tick two to compare them. `);
    if (runs.length < data.runs.length) add(count, "a", "Show all runs", { href: "#runs" });
    if (ticked.length) {
      count.append(` Ticked: ${ticked.join(" and ")}. `);
      add(count, "button", "Untick").onclick = () => tick([]);
    }
    const focused = body.contains(document.activeElement) && document.activeElement.getAttribute("aria-label");
    body.replaceChildren();
    for (const run of shown) addRow(run, open);
    all("input", body).find(box => box.getAttribute("aria-label") === focused)?.focus({ preventScroll: true });
    more.hidden = shown.length === runs.length;
    more.textContent = `Show more (${runs.length - shown.length} are left)`;
    const wanted = state.has("open") || open[1] ? open.join() : "";  // one tick waits for a second
    if (wanted === opened) return;
    const closed = opened.split(",")[0];
    opened = wanted;
    details.replaceChildren();
    if (!opened) return all("a", body).find(link => link.textContent === closed)?.focus();
    pictures ??= dataOf(document.querySelector("[data-widget=pictures]"));  // the bulk of the page
    const close = add(add(details, "p"), "button", "Close");
    close.onclick = () => state.has("open") ? go({ open: "" }) : tick([]);
    showRuns(details, open.map(id => byId.get(id)), data, pictures);
    if (document.activeElement !== search) close.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  return update;
}
