// One run, or two on shared axes.

const TONES = ["first", "second"];

function scale(values, from, to) {
  const low = Math.min(...values), span = Math.max(...values) - low || 1;
  return value => from + (to - from) * (value - low) / span;
}

function chart(parent, title, lines, ticks) {
  const svg = add(add(parent, "div"), "svg", "", { viewBox: "0 0 300 130", role: "img", "aria-label": title, "font-size": 13 });
  const [xs, ys] = [0, 1].map(axis => lines.flatMap(line => line.points.map(point => point[axis])));
  const x = scale(xs, 62, 290), y = scale(ys, 110, 28);
  add(svg, "text", title, { x: 62, y: 16, "font-weight": 600 });
  for (const end of new Set([Math.min(...ys), Math.max(...ys)])) add(svg, "text", String(Number(end.toFixed(4))), { x: 56, y: y(end) + 4, "text-anchor": "end" });
  for (const [at, text, anchor] of ticks(xs)) add(svg, "text", text, { x: x(at), y: 126, "text-anchor": anchor });
  for (const { points, tone } of lines) {
    const path = points.map(([a, b]) => x(a) + "," + y(b)).join(" ");
    add(svg, "polyline", "", { points: path, class: TONES[tone], fill: "none", stroke: "currentColor", "stroke-width": 2, "stroke-linecap": "round", "stroke-dasharray": tone ? "5 4" : "none" });
    if (points.length === 1) add(svg, "circle", "", { cx: x(points[0][0]), cy: y(points[0][1]), r: 3 });
  }
}

function charts(parent, runs, data) {
  const linesOf = pointsOf => runs.map((run, tone) => ({ tone, points: pointsOf(run) })).filter(line => line.points?.length);
  const ends = xs => [[Math.min(...xs), "epoch " + Math.min(...xs), "start"], [Math.max(...xs), String(Math.max(...xs)), "end"]];
  for (const name of new Set(runs.flatMap(run => Object.keys(run.curves)))) chart(parent, name, linesOf(run => run.curves[name]), ends);
  const classes = data.classes[runs[0].data];
  const byClass = linesOf(run => run.data === runs[0].data && run.classes.map((value, index) => [index, value]).filter(point => point[1] !== null));
  const names = () => classes.map((name, index) => [index, classes.length > 12 && index % 5 ? "" : name.slice(0, 3), "middle"]);
  if (byClass.length) chart(parent, "quality of each class", byClass, names);
}

function badges(parent, run) {
  for (const name of run.findings) add(parent, "span", spoken(name), { class: "badge " + name });
  if (run.status !== "complete") add(parent, "span", run.status, { class: "badge lost" });
}

function command(parent, words, line) {
  if (!line) return;
  add(parent, "p", words, { class: "small" });
  const pre = add(parent, "pre");
  add(pre, "code", line);
  makeCopyable(pre);
}

function runPane(parent, run, tone, data, pictures) {
  const pane = add(parent, "div", "", { class: "pane" });
  add(pane, "h3", "Run " + run.id, { class: TONES[tone] });
  const settings = add(pane, "p", "", { class: "settings" });
  for (const name of data.settings.filter(name => name in run.settings)) {
    add(add(settings, "span", name + " "), "strong", run.settings[name]);
    settings.append(" ");
  }
  badges(add(pane, "p"), run);
  for (const sentence of run.says) add(pane, "p", sentence, { class: "small" });
  const gallery = add(pane, "div", "", { class: "gallery pictures" });
  for (const [name, src] of Object.entries(pictures[run.id] ?? {})) {
    const one = add(gallery, "div");
    add(one, "img", "", { src, alt: data.titles[name] });
    add(one, "p", data.titles[name], { class: "small" });
  }
  const widget = document.querySelector("[data-widget=commands]"), local = widget && dataOf(widget);
  command(pane, "This trains it:", local ? local.train[run.id] : run.command);
  command(pane, "This writes its own page, with every picture:", local && local.page + " " + run.id);
}

function showRuns(parent, runs, data, pictures) {
  const panes = add(parent, "div", "", { class: "panes" });
  runs.forEach((run, tone) => runPane(panes, run, tone, data, pictures));
  const shared = add(parent, "div", "", { class: "pane" });
  if (runs[1]) add(shared, "p", `The solid line is run ${runs[0].id}, and the dashed one is run ${runs[1].id}.`, { class: "small" });
  charts(add(shared, "div", "", { class: "gallery" }), runs, data);
  const table = add(add(shared, "div", "", { class: "scroll" }), "table"), head = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");
  for (const name of ["run", ...data.metrics]) add(head, "th", name);
  runs.forEach((run, tone) => {
    const row = add(body, "tr");
    add(row, "td", run.id, { class: TONES[tone] });
    for (const value of run.metrics) add(row, "td", value);
  });
}
