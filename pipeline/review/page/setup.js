// Set up: a frame with a sample of its tracks, and the shapes on it.

import { Canvas } from "./canvas.js";
import { ask, button, h, oneAtATime, request, sentence, show, swatch } from "./dom.js";
import { oriented } from "./marks.js";
import { Panel } from "./panel.js";

const POLYGON = "Click each corner, and then the first again, or Enter.";
const TOOLS = {
  lines: ["Line", "L", "Drag across the tracks, or click both ends. Enter places one to move with the arrow keys."],
  zones: ["Zone", "Z", `A zone measures visits and dwell. ${POLYGON}`],
  masks: ["Mask", "M", `Nothing is tracked in a mask. ${POLYGON}`],
  ground: ["Ground", "G", "For speeds: click four or more points spread over the road, and type where each one is."],
};
const IDLE = "Drag a shape or its points. Tab reaches each point, the arrow keys move it, and Delete removes its shape.";
const HEADINGS = { "→": 0, "↓": 90, "←": 180, "↑": 270 };
const hue = (degrees) => `oklch(75% 0.19 ${degrees + 30})`;

export class Setup {
  #sample = { paths: [], moments: [] };
  #masks = null; // those that the sample was tracked with
  #moment = 0;
  #picture = null;

  constructor(app) {
    this.app = app;
    const { drawing, size } = app.site;
    this.query = { camera: app.site.camera };
    this.canvas = new Canvas(drawing, size, () => this.#showState());
    this.panel = new Panel(drawing, this.canvas, (counts) => this.#suggest(counts));
    this.tools = Object.entries(TOOLS).map(([kind, [name, key]]) => button(name, () => this.#toggle(kind), key, { "data-tool": kind }));
    [this.undo, this.redo] = [button("Undo", drawing.undo, null, { title: "Ctrl+Z" }), button("Redo", drawing.redo, null, { title: "Ctrl+Shift+Z" })];
    this.colouring = h("select", { "aria-label": "Colour of the tracks", onchange: () => this.#showPaths() },
      h("option", { value: "class" }, "By class"), h("option", { value: "direction" }, "By direction"), h("option", { value: "" }, "No tracks"));
    this.another = button("Frame", () => this.#showFrame(this.#moment + 1), "F", { title: "Show another frame" });
    [this.hint, this.legend, this.banner] = [h("span"), h("span", { class: "legend" }), h("p", { class: "banner" }, "Loading the tracks…")];
    const bar = h("div", { class: "bar" }, this.tools, button("Suggest", () => this.#suggest(), "S"), h("i"), this.undo, this.redo, h("i"), this.colouring, this.another);
    const stage = h("div", { class: "stage" }, this.canvas.element, this.banner);
    this.element = [h("section", { class: "main" }, bar, stage, h("div", { class: "bar foot" }, this.hint, h("i"), this.legend)), this.panel.element];
    this.changed(true);
  }

  /** `isStructural` unless only a text or a point has changed. */
  changed(isStructural) {
    if (!this.app.site.drawing.find(this.canvas.selected)) this.canvas.selected = null;
    if (isStructural) this.panel.build();
    this.canvas.draw();
    this.#showState();
    this.#preview();
    this.#fitGround();
  }

  key(event) {
    const [key, { drawing }] = [event.key.toUpperCase(), this.app.site];
    if (event.ctrlKey || event.metaKey) {
      if (key === "Z" || key === "Y") key === "Y" || event.shiftKey ? drawing.redo() : drawing.undo();
      return key === "Z" || key === "Y";
    }
    const tool = Object.keys(TOOLS).find((kind) => TOOLS[kind][1] === key);
    if (tool) this.#toggle(tool), this.canvas.element.focus();
    else if (key === "S") this.#suggest();
    else if (key === "F") this.#showFrame(this.#moment + 1);
    else return this.canvas.key(event);
    return true;
  }

  #toggle = (kind) => this.canvas.use(this.canvas.tool === kind ? null : kind);

  #showState() {
    const { drawing } = this.app.site;
    for (const each of this.tools) each.setAttribute("aria-pressed", each.dataset.tool === this.canvas.tool);
    [this.undo.disabled, this.redo.disabled] = [!drawing.canUndo, !drawing.canRedo];
    show(this.hint, TOOLS[this.canvas.tool]?.[2] ?? IDLE);
    this.panel.showSelection();
  }

  #preview = oneAtATime(async () => {
    const drawing = this.app.site.drawing.toJSON();
    const masks = JSON.stringify(drawing.masks.map((mask) => mask.points));
    try {
      if (masks !== this.#masks) {
        // With masks alone, so that a mistake in another shape doesn't hide the picture on which to mend it.
        this.#sample = await ask("sample", this.query, { masks: drawing.masks });
        this.#showPaths();
        if (this.#masks === null) this.#showFrame(0);
        this.#masks = masks;
      }
      this.panel.showPreview(await ask("preview", this.query, drawing));
    } catch (error) {
      if (this.#masks === null) show(this.banner, error.message);
      this.panel.showPreview(error);
    }
  });

  #fitGround = oneAtATime(async () => {
    const { drawing } = this.app.site;
    const placed = drawing.of("ground").filter((point) => !point.place.includes(null)).length;
    let grid = { lines: [] };
    try {
      if (placed < Math.max(4, drawing.of("ground").length)) this.panel.showFit("Speeds need four or more points, each with its place.");
      else grid = await ask("ground", this.query, drawing);
      const fit = grid.error_m == null ? "Add a fifth point to check the fit." : `The points fit to ${grid.error_m.toFixed(2)} m.`;
      if (grid.step_m) this.panel.showFit(`The grid's squares are ${grid.step_m} m. ${fit}`);
    } catch (error) {
      this.panel.showFit(sentence(error.message.replace(/^.*\.ground: /s, "")), true);
    }
    this.canvas.showGrid(grid.lines);
  });

  #showPaths() {
    const [{ paths }, { colours }, by] = [this.#sample, this.app.output, this.colouring.value];
    const heading = ({ points }) => (Math.atan2(points.at(-1)[1] - points[0][1], points.at(-1)[0] - points[0][0]) * 180) / Math.PI;
    this.canvas.showPaths(by ? paths : [], by === "class" ? (path) => colours[path.label] : (path) => hue(heading(path)));
    const shown = Object.entries(colours).filter(([label]) => paths.some((path) => path.label === label));
    const keys = { class: shown, direction: Object.entries(HEADINGS).map(([arrow, degrees]) => [arrow, hue(degrees)]) }[by] ?? [];
    show(this.legend, paths.length ? keys.map(([name, colour]) => h("span", {}, swatch(colour), name)) : "Nothing was tracked in the sample.");
  }

  async #showFrame(index) {
    const { moments } = this.#sample;
    this.another.disabled = moments.length < 2;
    if (!moments.length) return show(this.banner, "The sample has no frame.");
    const { video, time_s } = moments[(this.#moment = index % moments.length)];
    const picture = await request("still", { ...this.query, video, start_s: time_s }).then((response) => response.blob(), (error) => error);
    URL.revokeObjectURL(this.#picture);
    this.#picture = picture instanceof Blob ? URL.createObjectURL(picture) : null;
    this.canvas.showPicture(this.#picture);
    show(this.banner, !this.#picture && `No picture: ${picture.message}.`);
  }

  async #suggest(counts = false) {
    const { drawing } = this.app.site;
    const offered = await ask("suggestions", this.query, { masks: drawing.toJSON().masks });
    const fresh = offered.map(oriented).filter((points) => !drawing.of("lines").some((line) => `${line.points}` === `${points}`));
    if (!fresh.length) throw new Error(offered.length ? "There are no more lines to suggest." : "Too little moves in the sample to suggest a line.");
    drawing.edit(() => fresh.forEach((points) => drawing.add("lines", { points })));
    if (counts) await this.app.count();
  }
}
