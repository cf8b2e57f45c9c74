// The map's data: one slot for each page, or for each few pages of a very large file.

/** @typedef {{ name: string, color: number, is_index: boolean }} Owner */
/** @typedef {{ differences: boolean, runs: boolean, data: string }} Packed */
/** @typedef {(number | string | null)[]} Column A number too large to be exact is a string. */
/**
 * @typedef {object} Stored
 * @property {number} pages
 * @property {number} stride
 * @property {string[]} kinds
 * @property {string[]} states From the best to the worst.
 * @property {Owner[]} owners
 * @property {Record<string, Packed>} columns
 * @property {string | null} dumps
 */

/**
 * @param {string} base64
 * @returns {Promise<unknown>}
 */
async function unpack(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

/** @param {Column} runs Each value, followed by how often it repeats. */
function expand(runs) {
  /** @type {Column} */
  const column = [];
  for (let at = 0; at < runs.length; at += 2) {
    for (let left = Number(runs[at + 1]); left > 0; left--) column.push(runs[at]);
  }
  return column;
}

/**
 * @param {Packed} packed
 * @param {Column} column
 */
function summed(packed, column) {
  let sum = 0;
  return packed.differences ? column.map((value) => (typeof value === "number" ? (sum += value) : value)) : column;
}

export class PageMap {
  /**
   * It has at once all that the map is drawn from.
   * @param {Stored} stored
   */
  constructor(stored) {
    this.stored = stored;
    this.slots = Math.ceil(stored.pages / stored.stride);
    /** @type {Record<string, Column | undefined>} */
    this.columns = {};
    /** @type {Record<number, string | undefined>} */
    this.dumps = {};
    for (const [name, packed] of Object.entries(stored.columns)) {
      if (packed.runs) this.columns[name] = summed(packed, expand(JSON.parse(packed.data)));
    }
  }

  /** Inflates what only a page's details show. */
  async loadDetails() {
    for (const [name, packed] of Object.entries(this.stored.columns)) {
      if (!packed.runs) this.columns[name] = summed(packed, /** @type {Column} */ (await unpack(packed.data)));
    }
    if (this.stored.dumps) this.dumps = /** @type {Record<number, string>} */ (await unpack(this.stored.dumps));
  }

  /**
   * @param {string} name
   * @param {number} slot
   */
  value(name, slot) {
    return this.columns[name]?.[slot] ?? null;
  }

  /** @param {number} slot */
  page(slot) {
    return Number(this.value("page", slot));
  }

  /** @param {number} page */
  slotOf(page) {
    return Math.floor((page - 1) / this.stored.stride);
  }

  /**
   * The pages that slots stand for, in words.
   * @param {number} start
   * @param {number} end
   */
  span(start, end) {
    const { stride, pages } = this.stored;
    return `${(start * stride + 1).toLocaleString("en")} to ${Math.min(end * stride, pages).toLocaleString("en")}`;
  }

  /** @param {number} slot */
  gravity(slot) {
    return Number(this.value("state", slot));
  }

  /** @param {number} slot */
  state(slot) {
    return this.stored.states[this.gravity(slot)];
  }

  /** @param {number} slot */
  kind(slot) {
    return this.stored.kinds[Number(this.value("kind", slot))].replace("_", " ");
  }

  /** @param {number} slot */
  owner(slot) {
    const at = this.value("owner", slot);
    return at === null ? null : this.stored.owners[Number(at)];
  }

  /** @param {number} slot */
  isLogged(slot) {
    return (this.value("frame", slot) ?? this.value("record", slot)) !== null;
  }

  /**
   * The slot that shows a range best: the one that fared worst or, if none is damaged, one of its main owner.
   * @param {number} start
   * @param {number} end
   */
  representative(start, end) {
    const [states, owners] = [this.columns.state ?? [], this.columns.owner ?? []];
    let [worst, leader, lead] = [start, start, 0];
    for (let slot = start; slot < end; slot++) {
      if (Number(states[slot]) > Number(states[worst])) worst = slot;
      if (lead === 0) leader = slot;
      lead += owners[slot] === owners[leader] ? 1 : -1;
    }
    return this.gravity(worst) >= this.stored.states.indexOf("damaged") ? worst : leader;
  }

  /**
   * The start of the next run of damage, going round at the file's end.
   * @param {number} from
   * @param {1 | -1} step
   */
  nextDamage(from, step) {
    const damaged = this.stored.states.indexOf("damaged");
    for (let distance = 1; distance <= this.slots; distance++) {
      const slot = (from + step * distance + this.slots) % this.slots;
      if (this.gravity(slot) >= damaged && this.gravity(slot) !== this.gravity(slot - 1)) return slot;
    }
    return null;
  }
}
