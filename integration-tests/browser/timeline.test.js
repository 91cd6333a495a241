// The timeline page in headless Chromium. `chart` and `timeline` are the page's own, used to find
// where on the canvas an event stands.
/* global chart, timeline */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";

const dir = mkdtempSync(join(tmpdir(), "antecede-page-"));
let browser;

before(async () => {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  browser = await chromium.launch({ executablePath });
});

after(async () => {
  await browser.close();
  rmSync(dir, { recursive: true });
});

/** Runs the command, and opens the page that it wrote. The test fails on any error or request. */
async function open(t, ...command) {
  execFileSync(process.env.ANTECEDE, command, { cwd: dir, stdio: "pipe" });
  const page = await browser.newPage({ offline: true, viewport: { width: 1500, height: 820 } });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => request.url().startsWith("file:") || faults.push(request.url()));
  t.after(() => assert.deepEqual(faults, []));
  await page.goto(`file://${dir}/timeline.html`);
  return page;
}

async function click(page, title, modifiers = []) {
  const position = await page.evaluate((title) => {
    const event = timeline.events.lane.findIndex((_, at) => timeline.title(at) === title);
    return { x: chart.x(event), y: chart.y(event) };
  }, title);
  await page.click("#chart", { position, modifiers });
}

const detail = (page) => page.innerText("#detail");

async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

test("it opens on the conflict, and says where the writers parted", async (t) => {
  const page = await open(t, "demo", "--out", ".");
  assert.match(await detail(page), /Conflict on report-42[^]*are concurrent[^]*They parted after planner:2/);
});

test("a click shades past, future and concurrent; a second compares", async (t) => {
  const page = await open(t, "demo", "--out", ".");
  await click(page, "writer:2");
  assert.match(await detail(page), /rewrites the summary[^]*planner:2writer:2[^]*3 before, 5 after, 4 concurrent/);
  const colours = await page.evaluate(() => {
    chart.draw();
    return ["planner:1", "reviewer:3", "researcher:2"].map((title) => {
      const event = timeline.events.lane.findIndex((_, at) => timeline.title(at) === title);
      return chart.pen.getImageData(chart.x(event), chart.y(event), 1, 1).data.slice(0, 3).join();
    });
  });
  assert.deepEqual(colours, ["37,99,235", "13,146,104", "217,130,9"]);

  await click(page, "planner:3", ["Shift"]);
  assert.match(await detail(page), /writer:2 happened before planner:3[^]*writer:2 → writer:3 → reviewer:2 → reviewer:4 → planner:3/);
});

test("everything works by keyboard", async (t) => {
  const page = await open(t, "demo", "--out", ".");
  await press(page, "Escape", "ArrowRight", "ArrowRight", "Enter", "ArrowDown", "ArrowRight");
  assert.match(await detail(page), /planner:2 happened before researcher:2/);
  await press(page, "n");
  assert.match(await detail(page), /Conflict on report-42/);
  await press(page, "Escape", "/", ..."figures", "Enter");
  assert.match(await detail(page), /^researcher:2/);
  const step = () => page.evaluate(() => chart.step);
  const fitted = await step();
  await press(page, "+");
  assert.ok((await step()) > fitted);
  await press(page, "0");
  assert.equal(await step(), fitted);
});

test("it filters by node, key and text", async (t) => {
  const page = await open(t, "demo", "--out", ".");
  for (const [box, value, summary] of [
    ["#node", "Writer, planner", "6 of 13 events on 2 nodes"],
    ["#key", "report-42", "9 of 13 events on 4 nodes"],
    ["#text", "drafts", "2 of 13 events on 4 nodes"],
    ["#node", "nobody", "0 of 13 events on 0 nodes"],
  ]) {
    await page.fill(box, value);
    assert.equal(await page.innerText("#summary"), summary);
    await page.fill(box, "");
  }
});

test("an event links to its span in Jaeger", async (t) => {
  const page = await open(t, "demo", "--out", ".", "--otlp", process.env.OTLP_URL);
  const link = new URL(await page.getAttribute("#detail a", "href"));
  const { result } = await (await fetch(`${process.env.JAEGER_URL}/api/v3/traces/${link.pathname.split("/").at(-1)}`)).json();
  const spans = result.resourceSpans.flatMap((it) => it.scopeSpans).flatMap((it) => it.spans);
  assert.match(spans.find((span) => span.spanId === link.searchParams.get("uiFind")).name, /^send (facts|drafts)/);

  const fromJaeger = await open(t, "view", `${process.env.JAEGER_URL}${link.pathname}`);
  assert.match(await detail(fromJaeger), /Conflict on report-42[^]*are concurrent[^]*They parted after planner:2/);
});

test("names stay text, whatever they hold", async (t) => {
  const name = "</script><img/src=x/onerror=document.title='run'><!--";
  const text = "/* script */ /* data */ <b>$&</b>";
  writeFileSync(join(dir, "odd.log"), `${name} ${JSON.stringify({ [name]: 1 })}\n${text}\n`);
  const page = await open(t, "view", "odd.log");
  await press(page, "ArrowRight");
  const shown = await detail(page);
  assert.ok(shown.includes(name) && shown.includes(text));
  assert.equal(await page.locator("img").count(), 0);
});

test("100,000 events are drawn with work that follows the screen", async (t) => {
  const page = await open(t, "demo", "swarm", "--agents=16", "--messages=6100", "--out", ".");
  await press(page, "n", "ArrowRight", "Enter", "ArrowDown");
  assert.match(await detail(page), /concurrent|happened/);
  const { count, frames } = await page.evaluate(() => ({
    count: timeline.count,
    frames: [0, 4, 4, 4, 4, 4].map((factor) => {
      chart.zoom(factor);
      const start = performance.now();
      chart.draw();
      chart.pen.getImageData(0, 0, 1, 1);
      return { ms: Math.round(performance.now() - start), marks: chart.choice.lanes.flatMap((lane) => chart.marksOf(lane)).length };
    }),
  }));
  t.diagnostic(`${count} events; milliseconds for a frame, from all in view to the closest zoom: ${frames.map((frame) => frame.ms)}`);
  assert.ok(count > 100_000 && frames.every((frame) => frame.marks > 0 && frame.marks < 10_000));
});
