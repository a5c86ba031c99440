// The frame of the page: the camera, the three steps, saving and counting.

import { Check } from "./check.js";
import { ask, button, h, note, show } from "./dom.js";
import { Drawing } from "./drawing.js";
import { Results } from "./results.js";
import { Setup } from "./setup.js";

const POLL_MS = 300;
const part = (id) => document.getElementById(id);

class App {
  output = null; // its cameras and classes
  site = null; // the chosen camera: its name, size and drawing, and the line that was last checked
  #step = "setup";
  #view = null;
  #setup = null; // which is kept while other steps are open
  #isCounting = false;
  #opened = 0;

  async start() {
    this.output = await ask("output");
    show(part("camera"), this.output.cameras.map((name) => h("option", { value: name }, name)));
    if (!this.output.cameras.length) {
      for (const control of document.querySelectorAll("header button, header select")) control.disabled = true;
      return show(part("view"), note("This output has no analysed footage", h("p", {}, "Finish streetgrid run, and then load this page again.")));
    }
    part("camera").onchange = ({ target }) => {
      if (!this.site?.drawing.isChanged || confirm("Leave this camera without saving?")) this.load(target.value);
      else target.value = this.site.camera;
      target.blur();
    };
    for (const tab of part("tabs").children) tab.onclick = () => (tab.blur(), this.open(tab.dataset.view));
    part("save").onclick = () => this.save();
    part("count").onclick = () => this.count();
    addEventListener("keydown", (event) => this.#key(event) && event.preventDefault());
    addEventListener("beforeunload", (event) => this.site?.drawing.isChanged && event.preventDefault());
    await this.load(this.output.cameras[0]);
    if ((await ask("count")).state === "running") await this.#followCount();
  }

  /** Reads a camera from the cameras file. */
  async load(camera) {
    const { size, drawing } = await ask("drawing", { camera });
    this.site = { camera, size, drawing: new Drawing(drawing) };
    this.site.drawing.onchange = (isStructural) => (this.#setup.changed(isStructural), this.#showStatus());
    this.#setup = new Setup(this);
    await this.open(this.#step);
  }

  async open(step) {
    const ticket = ++this.#opened;
    this.#step = step;
    part("alert").hidden = true;
    for (const tab of part("tabs").children) tab.setAttribute("aria-current", tab.dataset.view === step);
    await this.#view?.leave?.();
    const results = step !== "setup" && (await ask("results", { camera: this.site.camera }));
    if (ticket !== this.#opened) return;
    this.#view = results ? this.#counted(step, results) : this.#setup;
    show(part("view"), this.#view.element);
    this.#showStatus();
    // So that the report is never handed on without the checks that were made.
    if (step === "results" && this.#view instanceof Results && !results.is_reported && !this.#isCounting) await this.count();
  }

  #counted(step, results) {
    const { drawing } = this.site;
    const ready = (title, words, ...action) => ({ element: note(title, h("p", {}, words), button(...action, null, { class: "primary" })) });
    if (!drawing.of("lines").length) return ready("No lines yet", "There is nothing to count at.", "Set up", () => this.open("setup"));
    if (!results.is_counted || drawing.isChanged) {
      return ready("Not counted yet", "These lines have not been counted over all of the footage.", "Count now", () => this.count());
    }
    return step === "check" ? new Check(this) : new Results(this, results);
  }

  async save() {
    const { camera, drawing } = this.site;
    if (!drawing.isChanged) return;
    const saved = drawing.saving();
    saved(await ask("drawing", { camera }, { drawing, base: drawing.saved }));
    part("alert").hidden = true;
    this.#showStatus();
  }

  async count() {
    await this.save();
    await ask("count", {}, {});
    await this.#followCount();
  }

  async #followCount() {
    if (this.#isCounting) return;
    let status;
    try {
      this.#isCounting = true;
      while ((status = await ask("count")).state === "running") {
        this.#showStatus(status);
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      }
      if (status.state === "failed") throw new Error(`The count failed: ${status.message}`);
      // The user may have gone on to draw or to check meanwhile.
      if (!this.site.drawing.isChanged && !(this.#view instanceof Check)) await this.open(this.#step === "check" ? "check" : "results");
    } finally {
      this.#isCounting = false;
      this.#showStatus();
    }
  }

  #showStatus({ done, total } = {}) {
    const { isChanged } = this.site.drawing;
    const counting = total ? `Counting: ${Math.floor((100 * done) / total)}%` : "Counting…";
    show(part("status"), this.#isCounting ? counting : isChanged ? "Not saved" : this.output.cameras_url.split("/").at(-1));
    part("status").title = this.output.cameras_url;
    total ? (part("progress").value = done / total) : part("progress").removeAttribute("value");
    [part("progress").hidden, part("count").disabled, part("save").disabled] = [!this.#isCounting, this.#isCounting, !isChanged];
  }

  #key(event) {
    const { key, target } = event;
    if (!this.site || event.altKey) return false;
    if ((event.ctrlKey || event.metaKey) && ["s", "Enter"].includes(key)) return key === "s" ? this.save() : this.count();
    if (!target.matches("input, select")) return this.#view?.key?.(event);
    if (key === "Escape" || (key === "Enter" && target.matches("input"))) target.blur();
    return false;
  }

  fail(error) {
    const reload = error.status === 409 && button("Drop my changes, and read the file again", () => this.load(this.site.camera));
    show(part("alert"), h("span", {}, error.message), reload, button("Close", () => (part("alert").hidden = true))).hidden = false;
  }
}

const app = new App();
addEventListener("unhandledrejection", (event) => (event.preventDefault(), app.fail(event.reason)));
app.start();
