// What is drawn over footage, in the pixels of the camera's picture. `unit` is how many of those make one of the screen.

import { svg } from "./dom.js";

export const text = ([x, y], words, unit, kind = "") =>
  svg("text", { x, y, class: kind, "font-size": 13 * unit, "stroke-width": 3.5 * unit }, words);

/** Moves a point that is to bear a text away from the picture's edges. */
export const within = (point, size, unit) =>
  point.map((each, axis) => Math.max([40, 12][axis] * unit, Math.min(size[axis] - [40, 12][axis] * unit, each)));

/** A new line's ends, in the order that puts its side `left` on the left of the picture, or else at the top. */
export function oriented([one, other]) {
  const [across, down] = [other[0] - one[0], other[1] - one[1]];
  return (Math.abs(down) > Math.abs(across) ? down < 0 : across > 0) ? [one, other] : [other, one];
}

/** A line, with an arrow toward each side and the name of that direction. */
export function lineMarks({ points, left, right }, size, unit) {
  const [[x1, y1], [x2, y2]] = points;
  const length = Math.hypot(x2 - x1, y2 - y1) || 1;
  const [along, across] = [[(x2 - x1) / length, (y2 - y1) / length], [(y1 - y2) / length, (x2 - x1) / length]];
  const at = (out, aside = 0) => [(x1 + x2) / 2, (y1 + y2) / 2].map((mid, axis) => mid + (out * across[axis] + aside * along[axis]) * unit);
  const side = (name, sign) => [
    svg("polygon", { class: "arrow", points: [at(8 * sign, 5), at(17 * sign), at(8 * sign, -5)].join(" ") }),
    text(within(at(sign * (28 + 3.5 * name.length * Math.abs(across[0]))), size, unit), name, unit, "side"),
  ];
  const stroke = (kind) => svg("polyline", { class: kind, points: points.join(" ") });
  return [stroke("halo"), stroke("stroke"), side(left || "left", -1), side(right || "right", 1)];
}

/** How many pixels of the picture one of the screen is, in an `svg` that fits its box. */
export function unitOf(element, [width, height]) {
  const box = element.getBoundingClientRect();
  return Math.max(width / (box.width || width), height / (box.height || height));
}
