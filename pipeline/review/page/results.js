// Counts: each total opens to its intervals and crossings, and each crossing to its moment in the video.

import { ask, button, duration, h, number, plural, sentence, show, sum, swatch } from "./dom.js";
import { errorOf, setAside } from "./errors.js";
import { Player } from "./player.js";

const AROUND_S = 2;

export class Results {
  #crossing = null;

  constructor(app, results) {
    this.app = app;
    this.query = { camera: app.site.camera };
    this.player = new Player(app.site.size);
    this.player.marked = () => new Map(this.#crossing && [[this.#crossing.track_id, { kind: "current", caption: this.#crossing.label }]]);
    this.player.pauseWithin = (from, to) => (from < this.#crossing.time_s && this.#crossing.time_s <= to ? this.#crossing.time_s : null);
    this.list = h("div", { id: "crossings" }, h("p", { class: "hint" }, "Choose any count to see its crossings, and any crossing to see it happen."));
    this.moment = h("div", { id: "moment", hidden: true }, this.player.element,
      h("div", { class: "bar foot" }, button("Play or pause", this.player.toggle, "P"), (this.where = h("span"))));
    const { lines, flows } = app.site.drawing.saved;
    const files = [h("a", { class: "button", href: "report.html", target: "_blank" }, "Open the report"), h("a", { class: "button", href: "survey.xlsx", download: true }, "Save the workbook")];
    const behind = h("p", { class: "warning" }, "The report and the workbook lack the latest checks until the next count ends.");
    const flowRows = results.flows.map(({ flow, counts }) => {
      const [line, to_line] = flows.find((each) => each.name === flow)?.ends ?? [];
      return [flow, counts, { line, to_line }];
    });
    this.element = [
      h("section", { class: "sheet" },
        h("div", { class: "row" }, h("h2", {}, `${duration(results.coverage_s)} of footage`), h("i"), files),
        !results.is_reported && behind,
        results.warnings.map((each) => h("p", { class: "warning" }, `${sentence(each.warning)}: ${plural(each.quarter_hours, "quarter hour")}, from ${each.first}.`)),
        setAside(results.checks),
        lines.map(({ name }) => this.#line(name, results)),
        flowRows.length > 0 && h("article", {}, h("h3", {}, "Flows"), this.#table(flowRows))),
      h("aside", { class: "wide" }, this.moment, this.list),
    ];
  }

  leave = () => this.player.stop();

  key({ key, ctrlKey, metaKey }) {
    if (key.toUpperCase() !== "P" || ctrlKey || metaKey) return false;
    this.player.toggle();
    return true;
  }

  #line(line, results) {
    const rows = results.lines.filter((row) => row.line === line).map(({ heading, direction, counts }) => [heading ?? direction, counts, { line, direction }]);
    const check = () => ((this.app.site.line = line), this.app.open("check"));
    return h("article", {}, h("div", { class: "row" }, h("h3", {}, line), h("i"), button("Check this line", check)), this.#table(rows), errorOf(results, line));
  }

  /** Each row is a name, its counts by class, and what selects its crossings. */
  #table(rows) {
    const { classes, colours } = this.app.output;
    const cell = (count, title, selection) =>
      h("td", {}, count ? button(number(count), () => this.#openCount(title, selection, count), null, { class: "link", title }) : "0");
    const row = ([name, counts, selection]) => {
      const title = selection.to_line ? name : `${selection.line}, ${name}`;
      const cells = classes.map((label) => cell(counts[label], `${title}, ${label}`, { ...selection, label }));
      return h("tr", {}, h("th", {}, name), cells, cell(sum(counts), title, selection));
    };
    return h("table", {}, h("tr", {}, h("td"), classes.map((label) => h("th", {}, swatch(colours[label]), label)), h("th", {}, "Total")), rows.map(row));
  }

  async #openCount(title, selection, total) {
    const intervals = await ask("intervals", this.query, selection);
    const interval = ({ period, count }) => {
      const list = h("div");
      const ontoggle = async () => list.firstChild ?? show(list, (await ask("crossings", { ...this.query, period }, selection)).map((each) => this.#row(each)));
      const summary = h("summary", {}, period.replace(/(\d:\d\d):00$/, "$1"), h("b", {}, number(count)));
      return h("details", { ontoggle, open: intervals.length === 1 }, summary, list);
    };
    const inferred = selection.to_line ? total - sum(intervals.map((each) => each.count)) : 0;
    show(this.list, h("h2", {}, title), inferred > 0 && h("p", { class: "hint" }, `${number(inferred)} more were not seen to leave, and are inferred.`), intervals.map(interval));
    this.list.querySelector("summary")?.focus();
  }

  #row(crossing) {
    const { video, time_s, label, speed_kmh, clock } = crossing;
    const open = ({ currentTarget }) => {
      this.list.querySelector(".selected")?.classList.remove("selected");
      currentTarget.classList.add("selected");
      [this.#crossing, this.moment.hidden] = [crossing, false];
      show(this.where, `${video}, at ${time_s.toFixed(1)} s`);
      const line = this.app.site.drawing.saved.lines.find((each) => each.name === crossing.line);
      this.player.load({ ...this.query, video, start_s: time_s - AROUND_S, stop_s: time_s + AROUND_S }, line);
    };
    const cells = [clock ?? `${time_s.toFixed(1)} s`, [swatch(this.app.output.colours[label]), label], speed_kmh == null ? "" : `${Math.round(speed_kmh)} km/h`];
    return button(cells.map((cell) => h("span", {}, cell)), open, null, { class: "crossing" });
  }
}
