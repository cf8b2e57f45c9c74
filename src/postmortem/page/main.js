// The map's layout, and what the pointer, the keyboard and links do to it.

import { PageMap } from "./data.js";
import { brief, describe, element } from "./details.js";
import { Grid, drawSquare, prepare, readPalette } from "./grid.js";

/** Distances between squares in pixels. The largest at which the file fits is taken. */
const PITCHES = [30, 24, 19, 15, 12];
const PART = { height: 340, heightUnderWhole: 216 };
const WHOLE = { pitch: 9, rows: 14 };

/** @type {[string, import("./grid.js").Square][]} */
const MARKS = [
  ["lost", { state: "lost" }],
  ["damaged", { state: "damaged" }],
  ["cut off, and returned", { state: "detached", color: 7 }],
  ["no owner", { state: "unowned" }],
  ["free", { state: "unused" }],
  ["from a log", { state: "sound", color: 7, logged: true }],
];

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

class Viewer {
  /** @param {PageMap} map */
  constructor(map) {
    this.map = map;
    this.whole = new Grid(map, byId("whole"));
    this.part = new Grid(map, byId("part"));
    /** How many slots the lower grid shows. */
    this.capacity = 1;
    this.selected = map.nextDamage(map.slots - 1, 1) ?? 0;
  }

  layOut() {
    const { map, whole, part } = this;
    const width = byId("grids").clientWidth;
    /** @param {number} pitch */
    const across = (pitch) => Math.max(1, Math.floor(width / pitch));
    const fitting = PITCHES.find((pitch) => Math.ceil(map.slots / across(pitch)) * pitch <= PART.height);
    part.pitch = fitting ?? Math.min(...PITCHES);
    part.columns = across(part.pitch);
    this.capacity = fitting ? map.slots : part.columns * Math.floor(PART.heightUnderWhole / part.pitch);
    part.show(0, 0, 1);
    whole.figure.hidden = fitting !== undefined;
    if (!fitting) {
      Object.assign(whole, { pitch: WHOLE.pitch, columns: across(WHOLE.pitch) });
      whole.show(0, map.slots, Math.ceil(map.slots / (whole.columns * WHOLE.rows)));
      const pages = (whole.perSquare * map.stored.stride).toLocaleString("en");
      whole.caption.textContent = `The whole file. A square is ${pages} pages, and shows any damage among them.`;
    }
    drawLegend();
    this.select(this.selected);
  }

  /** @param {number} wanted */
  select(wanted) {
    const { map, whole, part, capacity } = this;
    const slot = (this.selected = Math.max(0, Math.min(wanted, map.slots - 1)));
    if (slot < part.start || slot >= part.start + part.shown.length) {
      const centred = Math.min(
        Math.floor((slot - capacity / 2) / part.columns) + 1,
        Math.ceil((map.slots - capacity) / part.columns),
      );
      const start = Math.max(0, centred) * part.columns;
      part.show(start, Math.min(start + capacity, map.slots), 1);
    }
    const end = part.start + part.shown.length;
    part.caption.textContent = `Pages ${map.span(part.start, end)}${whole.figure.hidden ? "" : ", framed above"}.`;
    part.draw(slot, slot + 1);
    if (!whole.figure.hidden) whole.draw(part.start, end);
    byId("details").replaceChildren(...describe(map, slot));
    const dump = map.dumps[map.page(slot)];
    Object.assign(byId("bytes"), { textContent: dump ?? "", hidden: dump === undefined });
  }

  /** @param {1 | -1} step */
  selectDamage(step) {
    this.select(this.map.nextDamage(this.selected, step) ?? this.selected);
  }

  /** @param {string} hash */
  follow(hash) {
    const page = /^#page-(\d+)$/.exec(hash)?.[1];
    if (page === undefined) return;
    this.select(this.map.slotOf(Number(page)));
    byId("map").scrollIntoView({ block: "nearest" });
    this.part.canvas.focus({ preventScroll: true });
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { columns } = this.part;
    /** @type {Record<string, number | undefined>} */
    const steps = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -columns,
      ArrowDown: columns,
      PageUp: -this.capacity,
      PageDown: this.capacity,
      Home: -Infinity,
      End: Infinity,
    };
    const step = steps[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (step !== undefined) this.select(this.selected + step);
    else if (/^[np]$/i.test(event.key)) this.selectDamage(event.key.toLowerCase() === "n" ? 1 : -1);
    else return;
    event.preventDefault();
  }

  /** @param {Grid} grid */
  listenTo(grid) {
    const tip = byId("tip");
    grid.canvas.addEventListener("mouseleave", () => (tip.hidden = true));
    grid.canvas.addEventListener("mousemove", (event) => {
      const square = grid.squareAt(event);
      tip.hidden = square === null;
      if (square === null) return;
      tip.textContent = brief(this.map, grid.shown[square]);
      tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - 340))}px`;
      tip.style.top = `${event.clientY + 18}px`;
    });
    grid.canvas.addEventListener("click", (event) => {
      const square = grid.squareAt(event);
      if (square !== null) this.select(grid.shown[square]);
      this.part.canvas.focus({ preventScroll: true });
    });
  }

  listen() {
    [this.whole, this.part].forEach((grid) => this.listenTo(grid));
    this.part.canvas.addEventListener("keydown", (event) => this.press(event));
    const field = Object.assign(/** @type {HTMLInputElement} */ (byId("goto")), { max: this.map.stored.pages });
    field.addEventListener("input", () => field.value && this.select(this.map.slotOf(field.valueAsNumber)));
    for (const [id, step] of /** @type {const} */ ([
      ["previous", -1],
      ["next", 1],
    ])) {
      byId(id).toggleAttribute("disabled", this.map.nextDamage(0, 1) === null);
      byId(id).addEventListener("click", () => this.selectDamage(step));
    }
    // A link to the page that the address already names changes no hash, so clicks are heard too.
    addEventListener("click", ({ target }) => target instanceof HTMLAnchorElement && this.follow(target.hash));
    addEventListener("hashchange", () => this.follow(location.hash));
    addEventListener("resize", () => this.layOut());
    matchMedia("screen and (prefers-color-scheme: dark)").addEventListener("change", () => this.layOut());
    // A canvas keeps its colours on paper unless it is drawn again.
    for (const name of ["beforeprint", "afterprint"]) {
      addEventListener(name, () => {
        document.documentElement.classList.toggle("printing", name === "beforeprint");
        this.layOut();
      });
    }
  }
}

function drawLegend() {
  const palette = readPalette();
  const items = MARKS.map(([label, square]) => {
    const canvas = document.createElement("canvas");
    drawSquare(prepare(canvas, 13, 13), palette, square, 0, 0, 13);
    return element("li", canvas, label);
  });
  byId("marks").replaceChildren(...items);
}

const viewer = new Viewer(new PageMap(JSON.parse(byId("data").textContent ?? "")));
if (viewer.map.slots > 0) {
  viewer.layOut();
  viewer.listen();
  viewer.follow(location.hash);
  // Inflating takes a while for a large file, and the reader may choose a page meanwhile.
  byId("details").setAttribute("aria-busy", "true");
  await viewer.map.loadDetails();
  viewer.select(viewer.selected);
  byId("details").setAttribute("aria-busy", "false");
}
