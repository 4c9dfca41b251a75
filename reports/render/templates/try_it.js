// Stored frames of a few models: a row for each style, and a column for each label.

function tryIt(widget) {
  const data = dataOf(widget), [width, height] = data.size, id = widget.closest("details").id;
  const root = add(widget, "div", "", { class: "try" }), controls = add(root, "div");
  const frames = [];
  let label = Math.min(7, data.classes.length - 1);  // not the first style's own class

  function framed(parent, source, place) {
    const canvas = add(parent, "canvas", "", { width, height });
    const sheet = Object.assign(new Image(), { src: source, onload: draw });
    frames.push(() => {
      const [column, row] = place();
      canvas.getContext("2d").drawImage(sheet, -column * (width + 1), -row * (height + 1));
    });
  }

  function draw() {
    labels.forEach((button, index) => button.setAttribute("aria-pressed", index === label));
    frames.forEach(frame => frame());
  }

  function choose(newLabel, style) {
    [label, slider.value] = [newLabel, style];
    rewriteAddress(linkTo(id, "", { label: String(label), style: slider.value }));
    draw();
  }

  add(controls, "p", "Ask for this label:");
  const choices = add(controls, "div", "", { class: "choices" });
  const labels = data.classes.map((name, index) => Object.assign(add(choices, "button", name), { onclick: () => choose(index, slider.value) }));
  add(controls, "p", data.steps > 1 ? "In the style of a real image, or between two:" : "In the style of a real image:");
  const styles = add(controls, "div", "", { class: "styles" });
  const slider = add(controls, "input", "", { type: "range", min: 0, max: (data.styles - 1) * data.steps, value: 0, autocomplete: "off", "aria-label": "style" });
  slider.oninput = () => choose(label, slider.value);
  for (let style = 0; style < data.styles; style++) {
    const button = add(styles, "button", "", { "aria-label": "style " + (style + 1) });
    button.onclick = () => choose(label, style * data.steps);
    framed(button, data.real, () => [0, style]);
  }
  const drawn = add(root, "div", "", { class: "drawn" });
  for (const model of data.models) {
    const one = add(drawn, "div");
    add(add(one, "p"), "strong", model.title);
    framed(one, model.frames, () => [label, Number(slider.value)]);
    add(add(one, "p", "", { class: "small" }), "a", model.setting, { href: "#runs?open=" + model.run });
  }

  return ({ id: current, state }) => {
    if (current === id && state.has("label")) {
      label = Math.max(0, Math.min(Number(state.get("label")) || 0, labels.length - 1));
      slider.value = state.get("style");
    }
    draw();
  };
}
