/* global Model, Chart, Panel, element */

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {(id: string) => string} */
const typed = (id) => /** @type {HTMLInputElement} */ (byId(id)).value.trim();

const timeline = new Model(JSON.parse(byId("data").textContent ?? ""));
/** @type {Choice} */
const choice = { lanes: [], selected: null, pinned: null, cones: null, comparison: null, matches: null, findings: [], finding: null };
const canvas = /** @type {HTMLCanvasElement} */ (byId("chart"));
const chart = new Chart(timeline, choice, canvas, /** @type {HTMLCanvasElement} */ (byId("overview")));
const panel = new Panel(timeline, choice, (event) => go(event, null), show);

/** A few lanes read best in the order in which they enter; many, by name. */
const allLanes = timeline.names.map((_, lane) => lane).filter((lane) => timeline.laneEvents[lane].length > 0);
allLanes.sort((a, b) =>
  (allLanes.length <= 6 ? timeline.depth[timeline.laneEvents[a][0]] - timeline.depth[timeline.laneEvents[b][0]] : 0)
  || timeline.names[a].localeCompare(timeline.names[b], "en", { numeric: true }),
);
const kinds = [...new Set(timeline.findings.map((finding) => finding.kind))];
/** At first only the most serious kind is listed. */
const listedKinds = new Set(kinds.slice(0, 1));

/** @param {number | null} event @param {number | null} pinned @param {Finding | null} [finding] */
function select(event, pinned, finding = null) {
  const isPair = event !== null && pinned !== null && event !== pinned;
  Object.assign(choice, { selected: event, pinned, finding });
  choice.cones = event === null ? null : timeline.cones(event);
  choice.comparison = isPair ? timeline.compare(pinned, event) : null;
  byId("detail").replaceChildren(...panel.detail());
  [...byId("findings").querySelectorAll("button")].forEach((button, at) => (button.ariaCurrent = String(choice.findings[at] === finding)));
  chart.redraw();
}

/** @param {number | undefined} event @param {number | null} pinned */
function go(event, pinned) {
  if (event === undefined) return;
  select(event, pinned);
  chart.reveal([event]);
}

/** @param {Finding | undefined} finding */
function show(finding) {
  if (!finding) return;
  const { message, other, delivery } = finding;
  select(other === null ? (delivery ?? message) : message, other, finding);
  chart.reveal([message, other, delivery, choice.comparison?.common[0] ?? null].filter((event) => event !== null));
}

function filter() {
  const names = typed("node").toLowerCase().split(",").map((name) => name.trim()).filter(Boolean);
  const nameOf = (/** @type {number} */ lane) => timeline.names[lane].toLowerCase();
  // A whole name means that node alone: `agent-1` leaves out `agent-12`.
  const named = (/** @type {string} */ name) => {
    const whole = allLanes.filter((lane) => nameOf(lane) === name || timeline.data.lanes[lane][0].toLowerCase() === name);
    return whole.length > 0 ? whole : allLanes.filter((lane) => nameOf(lane).includes(name));
  };
  const shown = new Set(names.length > 0 ? names.flatMap(named) : allLanes);
  choice.lanes = allLanes.filter((lane) => shown.has(lane));
  const matches = (choice.matches = timeline.matching(typed("key"), typed("text")));
  const isInFilter = (/** @type {number | null} */ event) => event !== null && shown.has(timeline.events.lane[event]) && matches?.[event] !== 0;
  choice.findings = timeline.findings.filter((it) => listedKinds.has(it.kind) && [it.message, it.other, it.delivery].some(isInFilter));

  const count = timeline.events.lane.reduce((sum, _, event) => sum + Number(isInFilter(event)), 0).toLocaleString("en");
  const events = matches || names.length > 0 ? `${count} of ${timeline.count.toLocaleString("en")}` : count;
  byId("summary").textContent = `${events} events on ${choice.lanes.length.toLocaleString("en")} node${choice.lanes.length === 1 ? "" : "s"}`;
  byId("findings").replaceChildren(...panel.findings());
  chart.measure();
}

/** @param {number} along Events along the lane. @param {number} across Lanes down. */
function move(along, across) {
  const { selected, lanes, pinned } = choice;
  if (lanes.length === 0) return;
  if (selected === null) return go(chart.nearest(lanes[0], chart.depthAt(0)), pinned);
  const lane = lanes[lanes.indexOf(timeline.events.lane[selected]) + across];
  if (lane === undefined) return;
  const events = timeline.laneEvents[lane];
  go(across ? chart.nearest(lane, timeline.depth[selected]) : events[events.indexOf(selected) + along], pinned);
}

function nextMatch() {
  const found = choice.matches?.indexOf(1, (choice.selected ?? -1) + 1) ?? -1;
  const event = found >= 0 ? found : (choice.matches?.indexOf(1) ?? -1);
  if (event >= 0) go(event, choice.pinned);
}

/** @param {number} by */
function nextFinding(by) {
  const at = choice.finding ? choice.findings.indexOf(choice.finding) : -Math.max(by, 0);
  show(choice.findings.at((at + by) % choice.findings.length));
}

/** @type {Record<string, () => void>} */
const KEYS = {
  arrowleft: () => move(-1, 0),
  arrowright: () => move(1, 0),
  arrowup: () => move(0, -1),
  arrowdown: () => move(0, 1),
  enter: () => select(choice.selected, choice.selected),
  escape: () => select(null, null),
  n: () => nextFinding(1),
  p: () => nextFinding(-1),
  m: nextMatch,
  "+": () => chart.zoom(1.6),
  "=": () => chart.zoom(1.6),
  "-": () => chart.zoom(1 / 1.6),
  0: () => chart.zoom(0),
  "/": () => byId("text").focus(),
};

document.addEventListener("keydown", (press) => {
  const key = press.key.toLowerCase();
  if (press.target instanceof HTMLInputElement) {
    if (key !== "enter") return;
    canvas.focus();
    return nextMatch();
  }
  const isForControl = key === "enter" && press.target !== canvas && press.target !== document.body;
  if (isForControl || press.ctrlKey || press.metaKey || press.altKey || !Object.hasOwn(KEYS, key)) return;
  press.preventDefault();
  KEYS[key]();
});

let dragged = 0;
canvas.addEventListener("pointerdown", (pointer) => {
  dragged = 0;
  canvas.setPointerCapture(pointer.pointerId);
});
canvas.addEventListener("pointermove", ({ buttons, movementX, movementY, offsetX, offsetY }) => {
  if (buttons) {
    dragged += Math.hypot(movementX, movementY);
    return chart.pan(-movementX, -movementY);
  }
  const event = chart.eventAt(offsetX, offsetY);
  canvas.style.cursor = event === null ? "grab" : "pointer";
  canvas.title = event === null ? "" : `${timeline.title(event)} ${timeline.text("label", event) || timeline.text("destination", event)}`;
});
canvas.addEventListener("click", ({ offsetX, offsetY, shiftKey }) => {
  if (dragged < 5) select(chart.eventAt(offsetX, offsetY), shiftKey ? (choice.pinned ?? choice.selected) : null);
});
canvas.addEventListener("wheel", (wheel) => {
  wheel.preventDefault();
  const scrolls = choice.lanes.length * chart.laneHeight > chart.height + 1;
  if (wheel.ctrlKey || (!scrolls && Math.abs(wheel.deltaY) > Math.abs(wheel.deltaX))) chart.zoom(Math.exp(-wheel.deltaY / 300), wheel.offsetX);
  else chart.pan(wheel.deltaX, wheel.deltaY);
}, { passive: false });
for (const type of /** @type {const} */ (["pointerdown", "pointermove"])) {
  byId("overview").addEventListener(type, ({ buttons, offsetX }) => {
    if (buttons) chart.centre((offsetX / byId("overview").clientWidth) * timeline.maxDepth);
  });
}

byId("zoom-in").onclick = KEYS["+"];
byId("zoom-out").onclick = KEYS["-"];
byId("fit").onclick = KEYS[0];
for (const id of ["node", "key", "text"]) byId(id).oninput = filter;
for (const kind of kinds) {
  const count = timeline.findings.filter((finding) => finding.kind === kind).length;
  const button = element("button", { className: kind, ariaPressed: String(listedKinds.has(kind)) }, `${count.toLocaleString("en")} ${kind}`);
  button.onclick = () => {
    if (!listedKinds.delete(kind)) listedKinds.add(kind);
    button.ariaPressed = String(listedKinds.has(kind));
    filter();
  };
  byId("kinds").append(button);
}
/** @type {(id: string, values: string[]) => void} */
const suggest = (id, values) => byId(id).append(...[...new Set(values)].filter(Boolean).slice(0, 500).map((value) => element("option", { value })));
suggest("nodes", allLanes.map((lane) => timeline.data.lanes[lane][0]));
suggest("keys", timeline.events.key.map((key) => timeline.data.texts[key]));

filter();
chart.zoom(0);
select(null, null);
// Open on the first conflict, since that is what one comes for.
if (choice.findings[0]?.kind === "conflict") show(choice.findings[0]);
else if (chart.step < 12) chart.zoom(24 / chart.step, chart.xOfDepth(0));
new ResizeObserver(() => chart.measure()).observe(canvas);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.measure());
