// Plays a clip of pictures as they arrive, with a line and the tracks' boxes over it.

import { h, request, show, svg } from "./dom.js";
import { lineMarks, text, unitOf, within } from "./marks.js";

const BOX_LASTS_S = 0.3;

/** The first index of a sorted list at which `isAfter` holds, less one, or 0. */
const lastBefore = (list, isAfter) => Math.max(0, (list.findIndex(isAfter) + 1 || list.length + 1) - 2);

async function* jsonLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part; !(part = await reader.read()).done; ) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    for (const line of lines) yield JSON.parse(line);
  }
}

export class Player {
  clip = null; // its start_s, stop_s, clock and tracks
  time = 0;
  speed = 1;
  isPlaying = false;
  problem = null; // why there are no pictures
  /** Given a step of the playing, the time within it at which to pause, if any. */
  pauseWithin = () => null;
  /** The tracks to stand out, by id: a class for the box, and a caption. */
  marked = () => new Map();
  onchange = () => {};
  #pictures = [];
  #isLoaded = false;
  #loading = null;
  #lastTick = 0;
  #frame = 0;
  #picture = h("img", { alt: "" });
  #banner = h("p", { class: "banner" });

  constructor(size) {
    this.size = size;
    this.overlay = svg("svg", { viewBox: `0 0 ${size.join(" ")}`, role: "img", "aria-label": "The footage" });
    this.element = h("div", { class: "stage" }, this.#picture, this.overlay, this.#banner);
    new ResizeObserver(() => this.draw()).observe(this.overlay);
  }

  /** Begins to play as soon as it can. `query` has the camera, video, start_s and stop_s. */
  async load(query, line) {
    this.stop();
    const { signal } = (this.#loading = new AbortController());
    Object.assign(this, { line, clip: null, problem: null });
    [this.#pictures, this.#isLoaded] = [[], false];
    this.draw();
    show(this.#banner, "Loading…");
    try {
      for await (const part of jsonLines(await request("clip", query, null, signal))) {
        if (signal.aborted) return;
        if (part.tracks) [this.clip, this.time] = [part, part.start_s];
        else if (part.problem) this.problem = part.problem;
        else if (this.#pictures.push(part) === 1) show(this.#banner), this.play();
      }
    } catch (error) {
      if (signal.aborted) return;
      this.problem = error.message;
    }
    this.#isLoaded = true;
    if (!this.#pictures.length) this.problem ??= "no frame of it can be decoded";
    show(this.#banner, this.problem && `No picture: ${this.problem}.`);
    if (this.clip && !this.#pictures.length) this.play(); // the tracks alone
    this.draw();
  }

  stop() {
    this.#loading?.abort();
    this.isPlaying = false;
  }

  play() {
    if (!this.clip) return;
    if (this.time >= this.clip.stop_s) this.time = this.clip.start_s;
    [this.isPlaying, this.#lastTick] = [true, performance.now()];
    cancelAnimationFrame(this.#frame);
    this.#tick();
  }

  toggle = () => (this.isPlaying ? this.seek(this.time) : this.play());

  /** And pauses. */
  seek(time) {
    if (!this.clip) return;
    [this.isPlaying, this.time] = [false, Math.max(this.clip.start_s, Math.min(this.clip.stop_s, time))];
    this.draw();
  }

  #tick() {
    if (!this.isPlaying) return;
    const now = performance.now();
    const limit = this.#isLoaded ? this.clip.stop_s : Math.max(this.time, this.#pictures.at(-1).time_s);
    // A tab that was hidden must not jump ahead.
    const next = Math.min(limit, this.time + (Math.min(100, now - this.#lastTick) / 1000) * this.speed);
    const pause = this.pauseWithin(this.time, next);
    [this.#lastTick, this.time] = [now, pause ?? next];
    this.isPlaying = pause == null && next < this.clip.stop_s;
    this.#frame = requestAnimationFrame(() => this.#tick());
    this.draw();
  }

  draw() {
    const picture = this.#pictures[lastBefore(this.#pictures, (each) => each.time_s > this.time)];
    if (picture !== this.shown) this.#picture.src = picture ? `data:image/jpeg;base64,${picture.jpeg}` : "data:,";
    [this.shown, this.#picture.hidden] = [picture, !picture];
    const [unit, marked, time] = [unitOf(this.overlay, this.size), this.marked(), picture?.time_s ?? this.time];
    this.#picture.style.width = `${this.size[0] / unit}px`;
    this.#picture.style.height = `${this.size[1] / unit}px`;
    const box = ({ track_id, boxes }) => {
      const [at, ...shares] = boxes[lastBefore(boxes, ([each]) => each > time + 1e-3)];
      if (at > time + 0.1 || time - at > BOX_LASTS_S) return null;
      const [x, y, right, bottom] = shares.map((share, index) => share * this.size[index % 2]);
      const { kind = "", caption } = marked.get(track_id) ?? {};
      const words = caption && text(within([(x + right) / 2, y - 11 * unit], this.size, unit), caption, unit);
      return svg("g", { class: `box ${kind}` }, svg("rect", { x, y, width: right - x, height: bottom - y }), words);
    };
    const blank = !picture && svg("rect", { class: "blank", width: this.size[0], height: this.size[1] });
    show(this.overlay, blank, this.line && svg("g", { class: "lines" }, lineMarks(this.line, this.size, unit)), this.clip?.tracks.map(box));
    this.onchange();
  }
}
