// What the checks say of a line's error.

import { duration, h, number, plural } from "./dom.js";

const percent = (share, signed) => `${signed && share > 0 ? "+" : ""}${(100 * share).toFixed(1)}`.replace("-", "−");

function estimate(title, explanation, figure, signed) {
  const interval = figure.low === figure.high ? "of all its footage" : `${percent(figure.low, signed)} to ${percent(figure.high, signed)}`;
  return h("div", { class: "tile", title: explanation }, title, h("b", {}, `${percent(figure.value, signed)}%`), interval);
}

/** `line` is a row of the report's `counts.checks.lines`. */
function lineError(line) {
  const tally = `${number(line.true)} true: ${number(line.missed)} missed, ${number(line.extra)} extra, ${number(line.wrong_class)} of the wrong class.`;
  const checked = `${plural(line.stretches, "stretch", "stretches")}, ${duration(line.checked_s)}, or ${+(100 * line.share).toPrecision(2)}% of the footage.`;
  return [
    line.error &&
      h("div", { class: "tiles" },
        estimate("Error", "Missed and extra crossings together, as a share of the true count", line.error),
        estimate("Bias", "How far the count is too high", line.bias, true)),
    h("p", { class: "hint" }, `${line.error && line.share < 1 ? "With 95% intervals, from" : "Checked"} ${checked} ${tally}`),
  ];
}

export const setAside = (checks) =>
  checks?.set_aside > 0 && h("p", { class: "warning" }, `Set aside, as the line has moved or the footage has changed: ${plural(checks.set_aside, "check")}.`);

/** Of one line, from the server's `results`. */
export function errorOf({ checks }, name) {
  const line = checks?.lines.find((each) => each.line === name);
  return line ? lineError(line) : h("p", { class: "hint" }, "Not checked yet, so its error is unknown.");
}
