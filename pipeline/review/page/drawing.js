// A camera's shapes as they are being edited, with undo. Flows hold their lines' ids, so they survive a renaming.

const KINDS = ["lines", "zones", "masks", "flows"];

export class Drawing {
  #done = [];
  #undone = [];
  #lastEdit = null;
  #savedNames = new Map();
  #ids = 0;
  onchange = () => {};

  /** `saved` is in the server's form. */
  constructor(saved) {
    const listed = (kind) => saved[kind].map((each) => ({ ...structuredClone(each), kind, id: ++this.#ids }));
    this.shapes = [...KINDS, "ground"].flatMap(listed);
    for (const flow of this.of("flows")) flow.ends = flow.ends.map((end) => this.of("lines").find((line) => line.name === end).id);
    for (const point of this.of("ground")) point.points = [point.pixel];
    for (const point of this.of("ground")) point.place = point.degrees ?? point.metres;
    this.unit = saved.ground[0]?.degrees ? "degrees" : "metres";
    this.saving()(saved);
  }

  of = (kind) => this.shapes.filter((shape) => shape.kind === kind);
  find = (id) => this.shapes.find((shape) => shape.id === id);

  /** Makes a change that can be undone. A run of changes with one `key`, such as a drag, is undone as one. */
  edit(change, key = null) {
    if (!key || key !== this.#lastEdit) this.#done.push(this.#state());
    [this.#lastEdit, this.#undone] = [key, []];
    change();
    this.onchange(!key);
  }

  add(kind, more) {
    const names = this.of(kind).map((shape) => shape.name);
    let count = names.length + 1;
    while (names.includes(`${kind.slice(0, -1)}_${count}`)) count++;
    const shape = { kind, id: ++this.#ids, name: `${kind.slice(0, -1)}_${count}`, ...more };
    this.shapes.push(shape);
    return shape;
  }

  remove(id) {
    this.edit(() => (this.shapes = this.shapes.filter((shape) => shape.id !== id && !shape.ends?.includes(id))));
  }

  undo = () => this.#step(this.#done, this.#undone);
  redo = () => this.#step(this.#undone, this.#done);
  get canUndo() { return this.#done.length > 0; }
  get canRedo() { return this.#undone.length > 0; }
  get isChanged() { return this.#state() !== this.savedState; }

  /** Call it as a save begins. It returns what to call with the server's answer. */
  saving() {
    const [state, names] = [this.#state(), new Map(this.shapes.map((shape) => [shape.id, shape.name]))];
    return (saved) => ([this.saved, this.savedState, this.#savedNames] = [saved, state, names]);
  }

  toJSON() {
    const plain = ({ id, name, points, left, right, ends }) => ({
      name, points, left, right,
      was: this.#savedNames.get(id),
      ends: ends?.map((end) => this.find(end).name),
    });
    const ground = ({ points, place }) => ({ pixel: points[0], [this.unit]: place.includes(null) ? null : place });
    const named = KINDS.map((kind) => [kind, this.of(kind).map(plain)]);
    return { ...Object.fromEntries(named), ground: this.of("ground").map(ground) };
  }

  #state = () => JSON.stringify({ shapes: this.shapes, unit: this.unit });

  #step(from, to) {
    if (!from.length) return;
    to.push(this.#state());
    Object.assign(this, JSON.parse(from.pop()));
    this.#lastEdit = null;
    this.onchange(true);
  }
}
