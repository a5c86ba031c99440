// The picture on which shapes are drawn and dragged.

import { show, svg } from "./dom.js";
import { lineMarks, oriented, text, unitOf, within } from "./marks.js";

const CORNERS = { lines: 2, ground: 1 }; // a zone or a mask has as many as it is given
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const CLICK = 6; // pixels of the screen: a pointer that moves less has not dragged
// For the keyboard: where a new shape begins, in shares of the picture.
const BOX = [[0.4, 0.4], [0.6, 0.4], [0.6, 0.6], [0.4, 0.6]];
const STARTERS = { lines: [[0.25, 0.6], [0.75, 0.6]], zones: BOX, masks: BOX, ground: [[0.5, 0.5]] };

export class Canvas {
  tool = null;
  selected = null;
  #pending = []; // the points of the shape that is being drawn
  #pointer = null;
  #drag = null;
  #layers = Object.fromEntries(["picture", "paths", "grid", "shapes", "pending"].map((name) => [name, svg("g", { class: name })]));

  /** `onstate` hears of each change of the tool or the selection. */
  constructor(drawing, size, onstate) {
    Object.assign(this, { drawing, size, onstate });
    const events = {
      onpointerdown: (event) => this.#press(event),
      onpointermove: (event) => this.#move(event),
      onpointerup: (event) => this.#release(event),
    };
    const ground = svg("rect", { class: "blank", width: size[0], height: size[1] });
    const attributes = { viewBox: `0 0 ${size.join(" ")}`, id: "canvas", role: "group", "aria-label": "The picture", tabindex: -1 };
    this.element = svg("svg", { ...attributes, ...events }, ground, Object.values(this.#layers));
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  showPicture(href) {
    const [width, height] = this.size;
    show(this.#layers.picture, href && svg("image", { href, width, height, preserveAspectRatio: "none" }));
  }

  showPaths(paths, colourOf) {
    show(this.#layers.paths, paths.map((path) => svg("polyline", { points: path.points.join(" "), stroke: colourOf(path) })));
  }

  showGrid(lines) {
    const line = ([[x1, y1, x2, y2], isFifth]) => svg("line", { x1, y1, x2, y2, class: isFifth && "fifth" });
    const [width, height] = this.size;
    show(this.#layers.grid, svg("svg", { width, height }, lines.map(line))); // which clips them to the picture
  }

  use(tool) {
    [this.tool, this.#pending] = [tool, []];
    this.element.classList.toggle("drawing", Boolean(tool));
    this.select(tool ? null : this.selected);
  }

  select(id) {
    this.selected = id;
    for (const group of this.#layers.shapes.children) group.classList.toggle("selected", +group.dataset.id === id);
    this.#drawPending();
    this.onstate();
  }

  /** Returns whether the key was one of its own. */
  key({ key, target }) {
    if (key === "Escape") this.tool ? this.use(null) : this.select(null);
    else if (key === "Enter" && this.tool && !target.matches("button:not([aria-pressed=true])")) this.#finish(true);
    else if (key === "Backspace" && this.#pending.length) this.#pending.pop(), this.#drawPending();
    else if ((key === "Delete" || key === "Backspace") && this.selected) this.drawing.remove(this.selected);
    else return false;
    return true;
  }

  draw() {
    const [unit, focused] = [unitOf(this.element, this.size), document.activeElement?.dataset?.handle];
    show(this.#layers.shapes, ["masks", "zones", "lines", "ground"].flatMap(this.drawing.of).map((shape) => this.#shape(shape, unit)));
    if (focused) this.#focus(focused);
  }

  #focus = (handle) => (this.element.querySelector(`[data-handle="${handle}"]`) ?? this.element).focus();

  #shape(shape, unit) {
    const { kind, id, points } = shape;
    const name = kind === "ground" ? `${this.drawing.of(kind).indexOf(shape) + 1}` : shape.name;
    const handle = ([cx, cy], corner) =>
      svg("circle", {
        cx, cy, r: 6 * unit, class: "handle", tabindex: 0, role: "button", "data-handle": `${id}-${corner}`, "data-corner": corner,
        "aria-label": `Point ${corner + 1} of ${name}; the arrow keys move it`,
        onfocus: () => this.selected !== id && this.select(id),
        onkeydown: (event) => this.#nudge(event, id, corner),
      });
    const body = kind === "lines" ? lineMarks(shape, this.size, unit) : kind !== "ground" && svg("polygon", { class: "area", points: points.join(" ") });
    const label = text(within([points[0][0], points[0][1] - 17 * unit], this.size, unit), name, unit);
    return svg("g", { class: `${kind} ${id === this.selected ? "selected" : ""}`, "data-id": id }, body, label, points.map(handle));
  }

  #drawPending() {
    const points = this.#pending.length ? [...this.#pending, this.#pointer].join(" ") : "";
    show(this.#layers.pending, points && svg("polyline", { points }));
  }

  #at(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.element.getScreenCTM().inverse());
    return [x, y].map((each, axis) => Math.round(Math.max(0, Math.min(this.size[axis], each))));
  }

  #isNear = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]) < CLICK * unitOf(this.element, this.size);

  #press(event) {
    if (event.button) return;
    this.element.setPointerCapture(event.pointerId);
    const at = (this.#pointer = this.#at(event));
    if (this.tool) {
      const closes = this.#pending.length && [this.#pending[0], this.#pending.at(-1)].some((point) => this.#isNear(point, at));
      if (!closes) this.#pending.push(at);
      if (closes || this.#pending.length === CORNERS[this.tool]) this.#finish();
      return;
    }
    const shape = this.drawing.find(+event.target.closest("[data-id]")?.dataset.id);
    this.#drag = shape && { id: shape.id, corner: event.target.dataset.corner, from: at, points: shape.points, key: {} };
    this.select(shape?.id ?? null);
  }

  #move(event) {
    this.#pointer = this.#at(event);
    this.#drawPending();
    if (!this.#drag) return;
    const { id, corner, from, points, key } = this.#drag;
    // A click that selects a line must not move it, which would set its checks aside.
    if ((this.#drag.hasBegun ||= !this.#isNear(from, this.#pointer))) {
      this.#shift(id, points, corner, this.#pointer.map((each, axis) => each - from[axis]), key);
    }
  }

  #release(event) {
    this.#drag = null;
    if (this.tool === "lines" && this.#pending.length && !this.#isNear(this.#pending[0], this.#at(event))) {
      this.#pending.push(this.#at(event));
      this.#finish();
    }
  }

  #nudge(event, id, corner) {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    const step = ARROWS[event.key].map((each) => each * (event.shiftKey ? 20 : 1));
    this.#shift(id, this.drawing.find(id).points, corner, step, `nudge ${id} ${corner}`);
  }

  /** Moves one corner or else all, as far as the picture allows. */
  #shift(id, points, corner, by, key) {
    const moves = (_, index) => corner === undefined || index === +corner;
    const step = by.map((each, axis) => {
      const places = points.filter(moves).map((point) => point[axis]);
      return Math.max(-Math.min(...places), Math.min(this.size[axis] - Math.max(...places), each));
    });
    const moved = points.map((point, index) => (moves(point, index) ? point.map((each, axis) => each + step[axis]) : point));
    this.drawing.edit(() => (this.drawing.find(id).points = moved), key);
  }

  #finish(byKey = false) {
    const kind = this.tool;
    const starter = STARTERS[kind].map((point) => point.map((share, axis) => Math.round(share * this.size[axis])));
    const points = byKey && !this.#pending.length ? starter : this.#pending;
    if (points.length < (CORNERS[kind] ?? 3)) return;
    const keys = { points: kind === "lines" ? oriented(points) : points, place: [null, null] };
    let shape;
    this.drawing.edit(() => (shape = this.drawing.add(kind, keys)));
    this.use(kind === "ground" && !byKey && this.drawing.of(kind).length < 4 ? kind : null);
    this.select(shape.id);
    if (byKey) this.#focus(`${shape.id}-0`);
  }
}
