// The list of shapes beside the picture. Typing and new figures change it in place, so that no field loses the caret.

import { button, duration, h, number, sentence, show, sum } from "./dom.js";

const warning = (words) => words && h("p", { class: "warning" }, sentence(words));
const classes = (counts) => Object.entries(counts).map(([label, count]) => `${label}\u00a0${number(count)}`).join(", ");
const total = (counts) => counts && [h("b", {}, number(sum(counts))), h("small", {}, classes(counts))];

export class Panel {
  element = h("aside", { "aria-label": "Shapes" });
  #figures = []; // functions that each fill one place from the preview
  #preview = null;
  #flows = h("section");
  #summary = h("div", { id: "sample" });
  #fit = h("p", { id: "fit", class: "hint" });

  constructor(drawing, canvas, suggest) {
    Object.assign(this, { drawing, canvas, suggest });
  }

  build() {
    const { of } = this.drawing;
    const section = (title, cards, ...more) => cards.length > 0 && h("section", {}, h("h2", {}, title), cards, more);
    const first = [h("p", {}, "Draw a line across the tracks, or start from lines placed where they are surest."),
      button("Suggest lines and count", () => this.suggest(true), null, { class: "primary" })];
    const points = of("ground").map((point, index) => [index === 0 && this.#fit, this.#point(point, index + 1)]);
    const hadFocus = this.element.contains(document.activeElement);
    this.#figures = [];
    show(
      this.element,
      this.#summary,
      section("Lines", of("lines").map((line) => this.#line(line))) || h("section", {}, h("h2", {}, "No lines yet"), first),
      this.#flows,
      section("Zones", of("zones").map((zone) => this.#zone(zone))),
      section("Masks", of("masks").map((mask) => this.#card(mask, this.#name(mask)))),
      section("Ground points", points, this.#unit()),
    );
    this.#buildFlows();
    this.showSelection();
    if (hadFocus) this.canvas.element.focus();
  }

  /** `preview` is the server's, or an Error. */
  showPreview(preview) {
    this.#preview = preview instanceof Error ? null : preview;
    const footage = this.#preview && `${preview.is_whole ? "all" : "a sample of"} ${duration(preview.coverage_s)} of footage`;
    show(this.#summary, footage && h("p", { class: "hint" }, `Counts here are for ${footage}.`), warning(preview.message ?? preview.warning));
    for (const fill of this.#figures) fill();
  }

  showFit(words, isProblem) {
    this.#fit.className = isProblem ? "warning" : "hint";
    show(this.#fit, words);
  }

  showSelection() {
    for (const card of this.element.querySelectorAll(".card")) {
      if (card.classList.toggle("selected", +card.dataset.id === this.canvas.selected)) card.scrollIntoView({ block: "nearest" });
    }
  }

  #figure(shape, content) {
    const place = h("div", { class: "figure" });
    const fill = () => {
      const found = this.#preview?.[shape.kind];
      show(place, found && Object.hasOwn(found, shape.name) && content(found[shape.name]));
    };
    this.#figures.push(fill);
    fill();
    return place;
  }

  #field(shape, key, attributes, after = () => {}) {
    const oninput = ({ target }) => {
      this.drawing.edit(() => (shape[key] = target.value), `${key} ${shape.id}`);
      after();
    };
    return h("input", { value: shape[key] ?? "", spellcheck: "false", oninput, ...attributes });
  }

  #name = (shape, after) => this.#field(shape, "name", { class: "name", "aria-label": `Name of the ${shape.kind.slice(0, -1)}` }, after);

  #card(shape, head, ...more) {
    const remove = button("×", () => this.drawing.remove(shape.id), null, { class: "quiet", "aria-label": "Delete", title: "Delete" });
    const attributes = { class: `card ${shape.kind}`, "data-id": shape.id, onfocusin: () => this.canvas.select(shape.id) };
    return h("div", attributes, h("div", { class: "row" }, head, remove), more);
  }

  #line(line) {
    const side = (key) =>
      h("div", { class: "row direction" },
        this.#field(line, key, { placeholder: key, "aria-label": `Name of the direction ${key}` }),
        this.#figure(line, (found) => total(found[key])));
    return this.#card(line, this.#name(line, () => this.#buildFlows()), side("left"), side("right"), this.#figure(line, (found) => warning(found.warning)));
  }

  #zone(zone) {
    const visits = (found) => [h("div", { class: "figure" }, "Visits", total(found.visits)), warning(found.warning)];
    return this.#card(zone, this.#name(zone), this.#figure(zone, visits));
  }

  #buildFlows() {
    const lines = this.drawing.of("lines");
    const choice = (label, chosen) => h("select", { "aria-label": label }, lines.map(({ id, name }) => h("option", { value: id, selected: id === chosen?.id }, name)));
    const [from, to] = [choice("From the line", lines[0]), choice("To the line", lines[1])];
    const pair = () => {
      const ends = [+from.value, +to.value];
      this.drawing.edit(() => this.drawing.add("flows", { ends, name: ends.map((id) => this.drawing.find(id).name).join("_to_") }));
    };
    const card = (flow) =>
      this.#card(flow, this.#name(flow),
        h("div", { class: "row direction" }, h("span", {}, flow.ends.map((id) => this.drawing.find(id).name).join(" → ")), this.#figure(flow, total)));
    const flows = this.drawing.of("flows");
    this.#flows.hidden = lines.length < 2 && !flows.length;
    show(this.#flows, h("h2", {}, "Flows"), flows.map(card), h("div", { class: "row" }, from, "→", to, button("Pair", pair)));
  }

  #point(point, ordinal) {
    const names = this.drawing.unit === "metres" ? ["x", "y"] : ["latitude", "longitude"];
    const field = (name, axis) =>
      h("input", {
        type: "number", step: "any", value: point.place[axis], placeholder: name, "aria-label": `${name} of ground point ${ordinal}`,
        oninput: ({ target }) => this.drawing.edit(() => (point.place[axis] = target.value ? +target.value : null), `${name} ${point.id}`),
      });
    return this.#card(point, [h("b", {}, ordinal), names.map(field)]);
  }

  #unit() {
    const onchange = ({ target }) => this.drawing.edit(() => (this.drawing.unit = target.value));
    const options = ["metres", "degrees"].map((unit) => h("option", { selected: unit === this.drawing.unit }, unit));
    return h("label", { class: "row" }, "Places are in", h("select", { onchange }, options));
  }
}
