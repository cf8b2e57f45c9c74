// Drawing slots as squares. Damage has a mark as well as a colour.

/** @typedef {{ state: string, color?: number, pale?: boolean, logged?: boolean }} Square */

/** The stylesheet's colours as they are now. */
export function readPalette() {
  const style = getComputedStyle(document.documentElement);
  /** @param {string} name */
  const color = (name) => style.getPropertyValue(`--${name}`);
  return {
    ink: color("ink"),
    paper: color("paper"),
    quiet: color("quiet"),
    lost: color("lost-page"),
    damaged: color("damaged-page"),
    unused: color("unused-page"),
    owners: Array.from({ length: 8 }, (_, at) => color(`owner-${at}`)),
  };
}

/**
 * Clears a canvas and gives it a size in CSS pixels, sharp on any screen and on paper.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function prepare(canvas, width, height) {
  const scale = Math.max(2, Math.ceil(devicePixelRatio));
  Object.assign(canvas, { width: width * scale, height: height * scale });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(scale, scale);
  return context;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {ReturnType<typeof readPalette>} palette
 * @param {Square} square
 * @param {number} x
 * @param {number} y
 * @param {number} size
 */
export function drawSquare(context, palette, { state, color, pale, logged }, x, y, size) {
  /** @param {number[]} points In fractions of the square. */
  const trace = (...points) => {
    context.moveTo(x + points[0] * size, y + points[1] * size);
    for (let at = 2; at < points.length; at += 2) context.lineTo(x + points[at] * size, y + points[at + 1] * size);
  };
  const alarm = { lost: palette.lost, damaged: palette.damaged }[state];
  const owned = color === undefined ? undefined : palette.owners[color];
  context.fillStyle = alarm ?? owned ?? (state === "sound" ? palette.owners[7] : palette.unused);
  context.globalAlpha = pale && !alarm ? 0.55 : 1;
  context.fillRect(x, y, size, size);
  context.globalAlpha = 1;
  context.lineWidth = Math.max(1.2, size / 9);
  context.beginPath();
  if (alarm) {
    context.strokeStyle = state === "lost" ? "#fff" : "#000";
    trace(0.22, 0.78, 0.78, 0.22);
    if (state === "lost") trace(0.22, 0.22, 0.78, 0.78);
    context.stroke();
  } else if (state === "detached") {
    context.fillStyle = palette.ink;
    context.arc(x + size / 2, y + size / 2, size / 6, 0, 2 * Math.PI);
    context.fill();
  } else if (state === "unowned") {
    context.strokeStyle = palette.quiet;
    context.arc(x + size / 2, y + size / 2, size / 4, 0, 2 * Math.PI);
    context.stroke();
  }
  if (logged) {
    context.beginPath();
    context.fillStyle = palette.ink;
    trace(0.6, 0, 1, 0, 1, 0.4);
    context.fill();
  }
}

/** Squares in rows, each for one or more slots. */
export class Grid {
  /**
   * @param {import("./data.js").PageMap} map
   * @param {HTMLElement} figure
   */
  constructor(map, figure) {
    this.map = map;
    this.figure = figure;
    this.canvas = /** @type {HTMLCanvasElement} */ (figure.querySelector("canvas"));
    this.caption = /** @type {HTMLElement} */ (figure.querySelector("figcaption"));
    this.columns = 1;
    this.pitch = 1;
    this.start = 0;
    this.perSquare = 1;
    /** @type {number[]} The slot that each square shows. */
    this.shown = [];
  }

  /**
   * @param {number} start
   * @param {number} end
   * @param {number} perSquare
   */
  show(start, end, perSquare) {
    Object.assign(this, { start, perSquare, shown: [] });
    for (let slot = start; slot < end; slot += perSquare) {
      this.shown.push(this.map.representative(slot, Math.min(slot + perSquare, end)));
    }
    Object.assign(this.canvas.dataset, { columns: this.columns, pitch: this.pitch, start });
  }

  /**
   * The square under a pointer.
   * @param {MouseEvent} event
   */
  squareAt(event) {
    const box = this.canvas.getBoundingClientRect();
    const pitch = box.width / this.columns;
    const [column, row] = [event.clientX - box.left, event.clientY - box.top].map((it) => Math.floor(it / pitch));
    const square = row * this.columns + column;
    return column >= 0 && column < this.columns && square in this.shown ? square : null;
  }

  /**
   * Draws every square, and a frame around those of some slots.
   * @param {number} start
   * @param {number} end
   */
  draw(start, end) {
    const { map, columns, pitch } = this;
    const palette = readPalette();
    const context = prepare(this.canvas, columns * pitch, Math.ceil(this.shown.length / columns) * pitch);
    const size = pitch - (pitch > 16 ? 2 : 1);
    /** @param {number} square */
    const corner = (square) => [(square % columns) * pitch, Math.floor(square / columns) * pitch];
    this.shown.forEach((slot, square) => {
      const owner = map.owner(slot);
      const logged = this.perSquare === 1 && map.isLogged(slot);
      const [x, y] = corner(square);
      drawSquare(
        context,
        palette,
        { state: map.state(slot), color: owner?.color, pale: owner?.is_index, logged },
        x,
        y,
        size,
      );
    });
    const [first, last] = [start, end - 1].map((slot) => Math.floor((slot - this.start) / this.perSquare));
    context.strokeStyle = palette.ink;
    context.lineWidth = pitch > 10 ? 2 : 1;
    for (let square = first; start < end && square <= last; square += columns - (square % columns)) {
      const [x, y] = corner(square);
      const count = Math.min(last - square + 1, columns - (square % columns));
      context.strokeRect(x + 0.5, y + 0.5, (count - 1) * pitch + size - 1, size - 1);
    }
  }
}
