// What is said of one page. Text from the file only ever becomes a text node.

/**
 * @param {string} tag
 * @param {(Node | string)[]} children
 */
export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** @type {Record<string, string>} */
const MEANINGS = {
  unowned: "It is neither in a tree nor on the freelist.",
  detached: "No pointer from the root reaches it, but it is sound and was returned to its tree.",
};

/**
 * One line, for a tooltip.
 * @param {import("./data.js").PageMap} map
 * @param {number} slot
 */
export function brief(map, slot) {
  const owner = map.owner(slot);
  return `Page ${map.page(slot)}: ${map.kind(slot)}${owner ? ` of ${owner.name}` : ""}, ${map.state(slot)}`;
}

/**
 * @param {import("./data.js").PageMap} map
 * @param {number} slot
 */
function origin(map, slot) {
  const [frame, record] = [map.value("frame", slot), map.value("record", slot)];
  if (frame !== null) return `WAL frame ${frame}`;
  if (record !== null) return `journal record ${record}`;
  return map.columns.record && map.kind(slot) !== "missing" ? "the main file" : null;
}

/**
 * @param {import("./data.js").PageMap} map
 * @param {number} slot
 * @returns {HTMLElement[]}
 */
export function describe(map, slot) {
  const [page, state] = [map.page(slot), map.state(slot)];
  const names = ["parent", "cells", "first_rowid", "last_rowid", "fill", "crc32"];
  const [parent, cells, first, last, fill, crc32] = names.map((name) => map.value(name, slot));
  /** @type {[string, Node | string | number | null][]} */
  const facts = [
    ["Kind", map.kind(slot)],
    ["Owner", map.owner(slot)?.name ?? null],
    ["Parent", parent === null ? null : Object.assign(element("a", `page ${parent}`), { href: `#page-${parent}` })],
    ["Cells", cells],
    ["Rowids", first === null || last === null ? null : `${first} to ${last}`],
    ["Fill", fill === null ? null : `${fill}%`],
    ["Read from", origin(map, slot)],
    ["CRC-32", crc32 === null ? null : Number(crc32).toString(16).padStart(8, "0")],
    ["Stands for", map.stored.stride > 1 ? `pages ${map.span(slot, slot + 1)}` : null],
  ];
  const list = facts.flatMap(([name, value]) =>
    value === null ? [] : [element("dt", name), element("dd", value instanceof Node ? value : String(value))],
  );
  const findings = [...document.querySelectorAll(`#findings [data-page="${page}"]`)].map((row) => {
    const code = row.closest("details")?.querySelector("code")?.textContent ?? "";
    return element("p", element("code", code), element("br"), row.lastElementChild?.textContent ?? "");
  });
  const badge = Object.assign(element("span", state), { className: `badge ${state}` });
  const meaning = state in MEANINGS ? [element("p", MEANINGS[state])] : [];
  const command = Object.assign(element("p", "More: ", element("code", `dump --page ${page}`)), { className: "quiet" });
  return [
    element("h3", element("span", `Page ${page}`), badge),
    element("dl", ...list),
    ...meaning,
    ...findings,
    command,
  ];
}
