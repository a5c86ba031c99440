// Check: plays one stretch after another, and pauses at each crossing for a verdict.

import { ask, button, h, note, oneAtATime, sentence, show, swatch } from "./dom.js";
import { errorOf } from "./errors.js";
import { Player } from "./player.js";

const LEAD_S = 1; // of footage before a stretch, in which to see what is coming
const STEP_S = 0.2;
const SAME_S = 0.001;
const SPEEDS = [1, 2, 4, 0.5];

export class Check {
  #check = null; // as it is saved
  #marks = []; // a crossing has `counted`, its row, and no `verdict` until it is given one
  #current = null;
  #isWatched = false;
  #skipped = 0;
  #unsaved = new Map();

  constructor(app) {
    this.app = app;
    const { site, output } = app;
    this.query = { camera: site.camera };
    this.lines = h("select", { "aria-label": "Line", onchange: ({ target }) => (target.blur(), (this.#skipped = 0), this.#next()) },
      site.drawing.saved.lines.map(({ name }) => h("option", { value: name, selected: name === site.line }, name)));
    this.player = Object.assign(new Player(site.size), {
      pauseWithin: (from, to) => this.#pauseWithin(from, to),
      marked: () => this.#boxes(),
      onchange: () => this.#showTime(),
    });
    const onclick = ({ currentTarget, clientX }) => {
      const [{ left, width }, { clip }] = [currentTarget.getBoundingClientRect(), this.player];
      if (clip) this.player.seek(clip.start_s + ((clientX - left) / width) * (clip.stop_s - clip.start_s));
    };
    [this.cursor, this.ticks] = [h("span", { class: "cursor" }), h("div")];
    [this.where, this.prompt, this.list, this.error] = [h("span", { class: "hint" }), h("p", { id: "prompt", role: "status" }), h("ol", { id: "marks" }), h("section", { id: "error" })];
    this.speed = button("1×", () => this.#faster(), "F", { "aria-label": "Speed" });
    this.onward = button("Next stretch", () => this.#finish(), "Enter", { class: "primary" });
    this.missing = h("div", { class: "keys" });
    const classes = output.classes.map((label, index) => button([swatch(output.colours[label]), label], () => this.#judge("confirmed", label), index < 9 && `${index + 1}`));
    this.main = h("section", { class: "main" });
    this.playing = [
      this.player.element,
      h("div", { class: "timeline", onclick }, this.ticks, this.cursor),
      h("div", { class: "bar foot" }, button("Play or pause", this.player.toggle, "Space"), this.speed, h("span", {}, "← → step, ↑ ↓ choose a crossing"), h("i"), this.onward),
    ];
    this.bar = h("div", { class: "bar" }, h("label", { class: "row" }, "Line", this.lines), h("i"), this.where);
    this.verdicts = h("section", {}, this.prompt,
      h("div", { class: "keys" }, button("Confirm", () => this.#judge("confirmed"), "Y"), button("Reject", () => this.#judge("rejected"), "N")),
      h("h2", {}, "Its true class"), h("div", { class: "keys three" }, classes),
      h("h2", {}, "Add one that was missed"), this.missing);
    this.element = [this.main, h("aside", {}, this.verdicts, this.error, this.list)];
    // Or Space would press the button that was last clicked.
    for (const part of this.element) part.addEventListener("click", ({ detail, target }) => detail && target.closest("button")?.blur());
    this.#next();
  }

  async leave() {
    this.player.stop();
    await this.#flush();
  }

  key({ key, target, ctrlKey, metaKey }) {
    const label = this.app.output.classes[key - 1];
    const action = {
      Y: () => this.#judge("confirmed"),
      N: () => this.#judge("rejected"),
      L: () => this.#add("left"),
      R: () => this.#add("right"),
      F: () => this.#faster(),
      ARROWLEFT: () => this.player.seek(this.player.time - STEP_S),
      ARROWRIGHT: () => this.player.seek(this.player.time + STEP_S),
      ARROWUP: () => this.#choose(this.#marks[Math.max(0, this.#marks.indexOf(this.#current) - 1)]),
      ARROWDOWN: () => this.#choose(this.#marks[this.#marks.indexOf(this.#current) + 1]),
      ...(!target.matches("button") && { " ": this.player.toggle, ENTER: () => this.#finish() }),
    }[key.toUpperCase()] ?? (label && (() => this.#judge("confirmed", label)));
    if (!action || !this.#check || ctrlKey || metaKey) return false;
    action();
    return true;
  }

  async #next() {
    this.player.stop();
    [this.#check, this.#current, this.#isWatched, this.#marks] = [null, null, false, []];
    await this.#flush();
    const name = (this.app.site.line = this.lines.value);
    this.line = this.app.site.drawing.saved.lines.find((line) => line.name === name);
    this.#showError();
    const { check, crossings, message } = await ask("check", { ...this.query, line: name, skipped: this.#skipped }).catch((error) => error);
    if (name !== this.lines.value || !this.main.isConnected) return;
    this.verdicts.hidden = !(this.#check = check);
    const all = note("No stretch is left to check", button("See the counts", () => this.app.open("results"), null, { class: "primary" }));
    show(this.main, this.bar, check ? this.playing : message ? note("Nothing to play", h("p", {}, `${sentence(message)}.`)) : all);
    show(this.where);
    show(this.list);
    if (!check) return;
    const stored = [...check.marks];
    for (const row of crossings) {
      const index = stored.findIndex((mark) => mark.verdict !== "missed" && mark.direction === row.direction && Math.abs(mark.time_s - row.time_s) < SAME_S);
      this.#marks.push({ time_s: row.time_s, direction: row.direction, label: row.label, ...(index >= 0 && stored.splice(index, 1)[0]), counted: row });
    }
    this.#marks.push(...stored.filter((mark) => mark.verdict === "missed"));
    show(this.missing, ["left", "right"].map((side) => button(this.#heading(side), () => this.#add(side), side[0].toUpperCase())));
    this.#showMarks();
    this.player.load({ ...this.query, video: check.video, start_s: check.start_s - LEAD_S, stop_s: check.stop_s }, this.line);
  }

  #heading = (side) => this.line[side] || side;
  #open = () => this.#marks.filter((mark) => !mark.verdict);
  get #isDone() { return this.#isWatched && !this.#open().length; }
  get #canJudge() { return this.#check && this.player.shown && !this.player.problem; }

  #pauseWithin(from, to) {
    if (!this.#canJudge) return null;
    const due = this.#open().find((mark) => mark.time_s <= to && mark.time_s >= from && !(mark === this.#current && mark.time_s === from));
    if (due) this.#current = due;
    else if (to >= this.#check.stop_s && from < to && !this.#isWatched) (this.#isWatched = true), this.#save();
    else return null;
    this.#showMarks();
    return due?.time_s;
  }

  #choose(mark) {
    if (!mark) return;
    this.#current = mark;
    this.player.seek(mark.time_s);
    this.#showMarks();
  }

  #judge(verdict, label) {
    const mark = this.#current;
    if (!mark || !this.#canJudge) return;
    const goesOn = !mark.verdict || (!mark.counted && mark.time_s === this.player.time);
    if (mark.counted) Object.assign(mark, { verdict, label: label ?? mark.label });
    else if (verdict === "rejected") [this.#marks, this.#current] = [this.#marks.filter((each) => each !== mark), null];
    else mark.label = label ?? mark.label;
    this.#save();
    this.#showMarks();
    if (goesOn && this.player.time < this.#check.stop_s) this.player.play();
  }

  #add(direction) {
    if (!this.#canJudge || this.player.time < this.#check.start_s) return;
    const { classes } = this.app.output;
    const label = this.#marks.at(-1)?.label ?? (classes.includes("car") ? "car" : classes[0]);
    const mark = { time_s: Math.min(this.player.time, this.#check.stop_s - SAME_S), direction, label, verdict: "missed" };
    this.#marks.push(mark);
    this.#save();
    this.#choose(mark);
  }

  #faster() {
    this.player.speed = SPEEDS[(SPEEDS.indexOf(this.player.speed) + 1) % SPEEDS.length];
    this.speed.firstChild.data = `${this.player.speed}×`;
  }

  /** To the next stretch, or else to what is left of this one. */
  #finish() {
    if (this.player.problem) this.#skipped++;
    if (this.player.problem || this.#isDone) this.#next();
    else if (this.#open()[0]?.time_s <= this.player.time || this.#isWatched) this.#choose(this.#open()[0]);
    else this.player.play();
  }

  #save() {
    const marks = this.#marks.filter((mark) => mark.verdict).map(({ counted, ...mark }) => mark);
    this.#unsaved.set(this.#check, { ...this.#check, marks, is_done: this.#isDone });
    this.#flush().then(() => this.#isDone && this.#showError());
  }

  #flush = oneAtATime(async () => {
    for (const [stretch, check] of this.#unsaved) {
      await ask("check", this.query, check);
      if (this.#unsaved.get(stretch) === check) this.#unsaved.delete(stretch);
    }
  });

  #showError = oneAtATime(async () => {
    show(this.error, h("h2", {}, "This line so far"), errorOf(await ask("results", this.query), this.line.name));
  });

  #boxes() {
    const near = this.#marks.filter((mark) => mark.counted && (mark.verdict || Math.abs(mark.time_s - this.player.time) < 1));
    const box = (mark) => (mark.verdict ? { kind: mark.verdict } : mark === this.#current ? { kind: "current", caption: `${mark.label}?` } : { kind: "due" });
    return new Map(near.map((mark) => [mark.counted.track_id, box(mark)]));
  }

  #place(element, time) {
    const [start, stop] = [Math.max(0, this.#check.start_s - LEAD_S), this.#check.stop_s];
    element.style.left = `${(100 * (time - start)) / (stop - start)}%`;
    return element;
  }

  #showTime() {
    if (!this.#check) return;
    const { clip, time, problem } = this.player;
    const mark = this.#current;
    this.#place(this.cursor, clip ? time : this.#check.start_s);
    show(this.where, [clip?.clock, this.#check.video].filter(Boolean).join(" · "));
    const prompts = [
      [problem, "This stretch can't be checked. Enter goes on to the next."],
      [time < this.#check.start_s, "Get ready: the stretch begins in a moment."],
      [mark && !mark.verdict && mark.time_s === time, mark && `Did this ${mark.label} cross, ${this.#heading(mark.direction)}?`],
      [mark && !mark.counted && mark.time_s === time, mark && `Added a missed ${mark.label}. Choose its class, or N to take it back.`],
      [this.#isDone, "Saved. Enter goes on to the next stretch."],
      [this.#isWatched, "A crossing has no verdict yet. Enter goes to it."],
      [true, "Watch the line for crossings that get no pause."],
    ];
    const words = prompts.find(([holds]) => holds)[1];
    if (this.prompt.textContent !== words) show(this.prompt, words);
    this.onward.disabled = !problem && !this.#isDone;
  }

  #showMarks() {
    this.#marks.sort((one, other) => one.time_s - other.time_s);
    const kind = (mark) => `${mark.verdict ?? "open"} ${mark === this.#current ? "selected" : ""}`;
    const verdict = (mark) => (mark.verdict === "confirmed" && mark.label !== mark.counted.label ? `not ${mark.counted.label}` : mark.verdict);
    const row = (mark) =>
      h("li", { class: kind(mark), onclick: () => this.#choose(mark) },
        h("span", {}, `${(mark.time_s - this.#check.start_s).toFixed(1)} s`), h("span", {}, `${mark.label}, ${this.#heading(mark.direction)}`), h("b", {}, verdict(mark)));
    show(this.list, this.#marks.map(row));
    show(this.ticks, this.#place(h("span", { class: "begins" }), this.#check.start_s), this.#marks.map((mark) => this.#place(h("span", { class: `tick ${kind(mark)}` }), mark.time_s)));
    this.player.draw();
  }
}
