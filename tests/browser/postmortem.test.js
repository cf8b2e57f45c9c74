import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

const PAGE_SIZE = 1024;
const MARKUP = `</script><img src=x onerror="document.title='run'"><!--`;
const INFLATED = '#details[aria-busy="false"]';
const folder = fs.mkdtempSync(path.join(os.tmpdir(), "postmortem-"));
let browser;

const rescue = (...args) => execFileSync(process.env.SQLITE_RESCUE, args, { encoding: "utf8", maxBuffer: 1 << 28 });
const corpus = (name) => path.join("corpus", name, "state.db");
const mapOf = (source) =>
  rescue("dump", source, "--map", "--json")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

/** The healthy store after `sql`, with a leaf in the middle of `table` zeroed. */
function wreck(name, sql, table) {
  const [source, script] = [path.join(folder, `${name}.db`), path.join(folder, `${name}.sql`)];
  fs.writeFileSync(script, sql);
  rescue("salvage", corpus("healthy"), "--output", source, "--after", script);
  const leaves = mapOf(source).filter((entry) => entry.owner === table && entry.kind === "table_leaf");
  const { page } = leaves[leaves.length >> 1];
  fs.writeFileSync(source, fs.readFileSync(source).fill(0, (page - 1) * PAGE_SIZE, page * PAGE_SIZE));
  return { source, page };
}

const filling = (table, rows, firstRowid = 1) => `CREATE TABLE ${table}(body);
  WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ${rows})
  INSERT INTO ${table}(rowid, body) SELECT ${firstRowid} + i, printf('%.400c', 'x') FROM n;`;

/** Opens a source's postmortem. Its test fails on any error or warning, and on any request for another file. */
async function open(context, source, ...flags) {
  const output = path.join(fs.mkdtempSync(path.join(folder, "page-")), "postmortem.html");
  rescue("postmortem", source, "--output", output, ...flags);
  const [tab, url, complaints] = [await browser.newPage(), pathToFileURL(output).href, []];
  tab.on("console", (message) => complaints.push(message.text()));
  tab.on("pageerror", (error) => complaints.push(error.message));
  tab.on("request", (request) => request.url() === url || complaints.push(request.url()));
  context.after(async () => {
    await tab.close();
    assert.deepEqual(complaints, []);
  });
  await tab.goto(url);
  await tab.waitForSelector(INFLATED);
  return tab;
}

async function pointAt(tab, page) {
  const canvas = tab.locator("#part canvas");
  const { columns, pitch, start } = await canvas.evaluate((it) => ({ ...it.dataset }));
  const square = page - 1 - start;
  return [
    canvas,
    { position: { x: ((square % columns) + 0.5) * pitch, y: (Math.floor(square / columns) + 0.5) * pitch } },
  ];
}

const opened = async (tab) => Number((await tab.textContent("#details h3 span")).replace("Page ", ""));
const fact = (tab, name) => tab.textContent(`#details dt:text-is("${name}") + dd`);

before(async () => {
  const places = process.env.PATH.split(path.delimiter);
  const onPath = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
    places.map((it) => path.join(it, name)),
  );
  const executablePath = process.env.CHROMIUM ?? onPath.find((it) => fs.existsSync(it));
  assert.ok(executablePath, "install Chromium, or name it in CHROMIUM");
  browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
});

after(async () => {
  await browser?.close();
  fs.rmSync(folder, { recursive: true });
});

test("a click opens the page under it, with what the dump says of it", async (context) => {
  const tab = await open(context, corpus("zeroed-run"));
  for (const entry of mapOf(corpus("zeroed-run")).filter(({ page }) => page % 7 === 1)) {
    const [canvas, at] = await pointAt(tab, entry.page);
    await canvas.click(at);
    assert.equal(await opened(tab), entry.page);
    assert.equal(await fact(tab, "Kind"), entry.kind.replace("_", " "));
    assert.equal(parseInt(await fact(tab, "CRC-32"), 16), entry.crc32);
    if (entry.owner) assert.equal(await fact(tab, "Owner"), entry.owner);
    if (entry.parent) assert.equal(await fact(tab, "Parent"), `page ${entry.parent}`);
  }
});

test("hover, keys and links reach a page", async (context) => {
  const tab = await open(context, corpus("lost-leaves"));
  const [first, second] = mapOf(corpus("lost-leaves"))
    .filter((it) => it.kind === "zeroed")
    .map((it) => it.page);
  assert.equal(await opened(tab), first);
  assert.match(await tab.textContent("#details"), /page-zeroed/);

  const [canvas, at] = await pointAt(tab, second);
  await canvas.hover(at);
  assert.equal(await tab.textContent("#tip"), `Page ${second}: zeroed of messages, lost`);

  for (const [key, page] of [
    ["n", second],
    ["ArrowLeft", second - 1],
    ["p", first],
    ["Home", 1],
    ["ArrowUp", 1],
  ]) {
    await canvas.press(key);
    assert.equal(await opened(tab), page, key);
  }
  await tab.click(`#incidents a[href="#page-${second}"]`);
  assert.equal(await opened(tab), second);
});

test("a table named with markup stays text", async (context) => {
  const { source, page } = wreck("markup", filling(`"${MARKUP.replaceAll('"', '""')}"`, 20), MARKUP);
  const tab = await open(context, source, "--include-data");
  const [canvas, at] = await pointAt(tab, page);
  await canvas.hover(at);
  for (const part of ["#incidents", "#owners", "#details", "#tip", "#tables", "#findings"]) {
    assert.ok((await tab.textContent(part)).includes(MARKUP), part);
  }
  assert.equal(await tab.locator("img").count(), 0);
  assert.equal(await tab.title(), "Postmortem of markup.db");
});

test("the map is drawn before anything is inflated", async (context) => {
  const [tab, stalled] = [await open(context, corpus("zeroed-run")), await browser.newPage()];
  context.after(() => stalled.close());
  await stalled.addInitScript(() => (Response.prototype.json = () => new Promise(() => {})));
  await stalled.goto(tab.url());
  const isPainted = (it) => it.getContext("2d").getImageData(0, 0, it.width, it.height).data.some(Boolean);
  assert.ok(await stalled.locator("#part canvas").evaluate(isPainted));
});

test("a page that is chosen before its details are inflated gets them", async (context) => {
  const { page, crc32 } = mapOf(corpus("healthy")).find((it) => it.owner === "messages" && it.kind === "table_leaf");
  const [tab, slow] = [await open(context, corpus("healthy"), "--include-data"), await browser.newPage()];
  context.after(() => slow.close());
  await slow.addInitScript(() => {
    const [json, resumed] = [Response.prototype.json, new Promise((resume) => addEventListener("resume", resume))];
    Response.prototype.json = function () {
      return resumed.then(() => json.call(this));
    };
  });
  await slow.goto(tab.url());
  await slow.fill("#goto", `${page}`);
  assert.equal(await opened(slow), page);

  await slow.evaluate(() => dispatchEvent(new Event("resume")));
  await slow.waitForSelector(INFLATED);
  assert.equal(parseInt(await fact(slow, "CRC-32"), 16), crc32);
  assert.match(await slow.textContent("#bytes"), /speaker = '/);
});

test("the overview of a large file leads to its one lost page", async (context) => {
  const base = 2n ** 62n + 1n;
  const { source, page } = wreck("large", filling("large", 12000, base), "large");
  const tab = await open(context, source);
  await tab.fill("#goto", "1");
  assert.equal(await opened(tab), 1);
  const perSquare = Number(/is (\d+) pages/.exec(await tab.textContent("#whole figcaption"))[1]);
  const { columns, pitch } = await tab.locator("#whole canvas").evaluate((it) => ({ ...it.dataset }));
  const square = Math.floor((page - 1) / perSquare);
  const position = { x: ((square % columns) + 0.5) * pitch, y: (Math.floor(square / columns) + 0.5) * pitch };
  await tab.click("#whole canvas", { position });
  assert.equal(await opened(tab), page);

  const line = rescue("dump", source, "--page", `${page + 1}`, "--json");
  await tab.keyboard.press("ArrowRight");
  assert.equal(await fact(tab, "Rowids"), /"first_rowid":(\d+),"last_rowid":(\d+)/.exec(line).slice(1).join(" to "));
});

test("bytes are shown only on request", async (context) => {
  const { page } = mapOf(corpus("healthy")).find((it) => it.owner === "messages" && it.kind === "table_leaf");
  for (const flags of [[], ["--include-data"]]) {
    const tab = await open(context, corpus("healthy"), ...flags);
    await tab.fill("#goto", `${page}`);
    assert.equal(/speaker = '/.test(await tab.textContent("#bytes")), flags.length > 0);
  }
});

test("the map follows the theme, and is light on paper", async (context) => {
  const tab = await open(context, corpus("pending-wal"));
  const picture = () => tab.locator("#part canvas").evaluate((it) => it.toDataURL());
  const light = await picture();
  await tab.emulateMedia({ colorScheme: "dark" });
  await tab.waitForFunction((before) => document.querySelector("#part canvas").toDataURL() !== before, light);
  await tab.evaluate(() => dispatchEvent(new Event("beforeprint")));
  assert.equal(await picture(), light);
});
