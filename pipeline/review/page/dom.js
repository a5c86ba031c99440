// Making elements, and asking the server. Text only ever becomes text nodes, so no name can turn into markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return show(element, children);
}

/** Replaces an element's children. Arrays are flattened, and false and null are left out. */
export function show(element, ...children) {
  element.replaceChildren(...children.flat(9).filter((child) => child !== false && child != null));
  return element;
}

export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const button = (text, onclick, key, attributes) =>
  h("button", { onclick, ...attributes }, text, key && h("kbd", { "aria-hidden": "true" }, key));
export const note = (title, ...more) => h("div", { class: "note" }, h("h2", {}, title), more);
export const swatch = (colour) =>
  svg("svg", { class: "swatch", viewBox: "0 0 1 1" }, svg("rect", { width: 1, height: 1, fill: colour }));

/** A GET or, with a `body`, a POST. It throws the server's message. */
export async function request(path, query, body, signal) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { signal, ...post }).catch((error) => {
    throw signal?.aborted ? error : new Error("streetgrid review has stopped. Start it again, and open its new address.");
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

export const ask = async (...given) => (await request(...given)).json();

/** Wraps a slow task so that one runs at a time, and calls made meanwhile become one more run. */
export function oneAtATime(task) {
  let running = null;
  let again = false;
  const loop = async () => {
    try {
      do {
        again = false;
        await task();
      } while (again);
    } finally {
      running = null;
    }
  };
  return () => ((again = true), (running ??= loop()));
}

export const number = (value) => value.toLocaleString("en");
export const plural = (count, noun, nouns = `${noun}s`) => `${number(count)} ${count === 1 ? noun : nouns}`;
export const sum = (byClass) => Object.values(byClass).reduce((a, b) => a + b, 0);
export const sentence = (text) => text[0].toUpperCase() + text.slice(1);

export function duration(seconds) {
  if (seconds < 100) return `${Math.round(seconds)} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${number(Math.round(seconds / 3600))} h`;
}
