/* exported Chart */
/* global PAST, FUTURE, lowerBound */

/**
 * What the person has chosen. `main.js` changes it; the chart and the panel show it.
 * @typedef {object} Choice
 * @property {number[]} lanes Those shown, top to bottom.
 * @property {number | null} selected
 * @property {number | null} pinned The event that the selected one is compared with.
 * @property {Uint8Array | null} cones
 * @property {Comparison | null} comparison
 * @property {Uint8Array | null} matches
 * @property {Finding[]} findings Those listed.
 * @property {Finding | null} finding
 */

const GUTTER = 132;
const MARGIN = 44;
const MAX_STEP = 170;
/** With more events than this in view, arrows would only be noise. */
const MAX_DETAILED = 2500;

/** Draws only what is in view, and at most one mark to a pixel, so its cost follows the screen. */
class Chart {
  /** @param {Model} model @param {Choice} choice @param {HTMLCanvasElement} canvas @param {HTMLCanvasElement} overview */
  constructor(model, choice, canvas, overview) {
    this.model = model;
    this.choice = choice;
    this.canvas = canvas;
    this.overview = overview;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    /** Pixels to one step of depth, and how far the view is scrolled. */
    this.step = 1;
    this.left = 0;
    this.top = 0;
    this.width = 0;
    this.height = 0;
    this.laneHeight = 0;
    this.rows = new Int32Array(model.names.length);
    /** @type {Record<string, string>} */
    this.colours = {};
    this.isQueued = false;
  }

  /** Takes in the canvas's size, the theme and the lanes shown. */
  measure() {
    [this.width, this.height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    this.laneHeight = Math.max(30, Math.min(130, this.height / Math.max(1, this.choice.lanes.length)));
    this.rows.fill(-1);
    this.choice.lanes.forEach((lane, row) => (this.rows[lane] = row));
    const style = getComputedStyle(this.canvas);
    for (const name of ["paper", "panel", "ink", "muted", "line", "event", "past", "future", "concurrent", "conflict", "notice"]) {
      this.colours[name] = style.getPropertyValue(`--${name}`);
    }
    this.pan(0, 0);
  }

  /** @returns {number} The step at which everything is in view. */
  fittingStep() {
    return Math.min(MAX_STEP, Math.max(1, this.width - GUTTER - 3 * MARGIN) / Math.max(1, this.model.maxDepth));
  }

  /** @param {number} factor @param {number} [x] The place that stays still. */
  zoom(factor, x = (GUTTER + this.width) / 2) {
    const depth = this.depthAt(x);
    this.step = Math.max(this.fittingStep(), Math.min(MAX_STEP, this.step * factor));
    this.pan(this.xOfDepth(depth) - x, 0);
  }

  /** @param {number} dx @param {number} dy */
  pan(dx, dy) {
    const clamp = (/** @type {number} */ value, /** @type {number} */ most) => Math.max(0, Math.min(most, value));
    this.left = clamp(this.left + dx, this.model.maxDepth * this.step + GUTTER + 3 * MARGIN - this.width);
    this.top = clamp(this.top + dy, this.choice.lanes.length * this.laneHeight - this.height);
    this.redraw();
  }

  /** @param {number} depth */
  centre(depth) {
    this.pan(this.xOfDepth(depth) - (GUTTER + this.width) / 2, 0);
  }

  /** Scrolls, and if need be zooms, until the events are in view. @param {number[]} events */
  reveal(events) {
    const depths = events.map((event) => this.model.depth[event]);
    const [first, last] = [Math.min(...depths), Math.max(...depths)];
    const room = (this.width - GUTTER - 4 * MARGIN) / Math.max(1, last - first);
    const step = Math.max(this.fittingStep(), Math.min(room, Math.max(this.step, 28)));
    const isInView = step === this.step && this.xOfDepth(first) > GUTTER + 10 && this.xOfDepth(last) < this.width - 10;
    this.step = step;
    if (!isInView) this.centre((first + last) / 2);
    const y = this.y(events[0]);
    if (y < 15 || y > this.height - 15) this.pan(0, y - this.height / 2);
  }

  /** @param {number} x @param {number} y @returns {number | null} The event under a point. */
  eventAt(x, y) {
    const lane = this.choice.lanes[Math.floor((y - this.yOfRow(0)) / this.laneHeight + 0.5)];
    if (lane === undefined || x < GUTTER) return null;
    const event = this.nearest(lane, this.depthAt(x));
    return Math.hypot(this.x(event) - x, this.y(event) - y) <= 16 ? event : null;
  }

  /** @param {number} lane @param {number} depth @returns {number} */
  nearest(lane, depth) {
    const [events, depths] = [this.model.laneEvents[lane], this.model.depth];
    const at = lowerBound(events, depths, depth);
    const [before, after] = [events[Math.max(0, at - 1)], events[Math.min(at, events.length - 1)]];
    return depth - depths[before] < depths[after] - depth ? before : after;
  }

  /** @param {number} depth @returns {number} */
  xOfDepth(depth) {
    return GUTTER + 1.5 * MARGIN + depth * this.step - this.left;
  }

  /** @param {number} x @returns {number} */
  depthAt(x) {
    return (x - this.xOfDepth(0)) / this.step;
  }

  /** @param {number} row @returns {number} */
  yOfRow(row) {
    const spare = Math.max(0, this.height - this.choice.lanes.length * this.laneHeight);
    return spare / 2 + (row + 0.5) * this.laneHeight - this.top;
  }

  /** @param {number} event @returns {number} */
  x(event) {
    return this.xOfDepth(this.model.depth[event]);
  }

  /** @param {number} event @returns {number} */
  y(event) {
    return this.yOfRow(this.rows[this.model.events.lane[event]]);
  }

  /** @param {number} event @returns {boolean} */
  isShown(event) {
    return this.rows[this.model.events.lane[event]] >= 0;
  }

  /** @param {number} event @returns {string} */
  colourOf(event) {
    const cone = this.choice.cones?.[event];
    return this.colours[cone === undefined ? "event" : ["concurrent", "past", "future", "ink"][cone]];
  }

  /** @param {number} event @returns {number} */
  opacityOf(event) {
    return this.choice.matches?.[event] === 0 ? 0.13 : 1;
  }

  redraw() {
    if (this.isQueued) return;
    this.isQueued = true;
    requestAnimationFrame(() => {
      this.isQueued = false;
      this.draw();
    });
  }

  draw() {
    prepare(this.canvas);
    const isInView = (/** @type {number} */ lane) => Math.abs(this.yOfRow(this.rows[lane]) - this.height / 2) < this.height / 2 + 20;
    const lanes = this.choice.lanes.filter(isInView);
    const inView = lanes.flatMap((lane) => this.marksOf(lane));
    const radius = Math.max(1.2, Math.min(6, this.step / 3.2));

    lanes.forEach((lane) => this.drawLane(lane));
    if (inView.length <= MAX_DETAILED && this.step >= 4) this.drawArrows(inView, radius);
    this.drawComparison(radius);
    for (const event of inView) this.drawEvent(event, radius);
    if (this.step >= 64 && this.laneHeight >= 52) inView.forEach((event) => this.drawCaption(event));
    this.drawFindings(radius);
    for (const event of [this.choice.selected, this.choice.pinned]) {
      if (event !== null && this.isShown(event)) this.ring(event, radius + 8, this.colours.ink, 2);
    }
    this.drawGutter(lanes);
    this.drawOverview();
  }

  /** @param {number} lane @returns {number[]} Its events in view, thinned to what can be told apart. */
  marksOf(lane) {
    const [events, depth] = [this.model.laneEvents[lane], this.model.depth];
    const marks = [];
    const end = this.depthAt(this.width + 60);
    let at = lowerBound(events, depth, this.depthAt(GUTTER - 60));
    while (at < events.length && depth[events[at]] <= end) {
      const next = this.step >= 3 ? at + 1 : lowerBound(events, depth, depth[events[at]] + 3 / this.step);
      // A match stands for its neighbours, so that a filter shows at any zoom.
      while (at < next - 1 && this.choice.matches?.[events[at]] === 0) at++;
      marks.push(events[at]);
      at = next;
    }
    return marks;
  }

  /** A lane's line, over bands for its part in the past, the present and the future. @param {number} lane */
  drawLane(lane) {
    const { pen, choice } = this;
    const [events, y] = [this.model.laneEvents[lane], this.yOfRow(this.rows[lane])];
    const cut = (/** @type {number} */ x) => Math.max(GUTTER - 20, Math.min(this.width + 20, x));
    pen.globalAlpha = 1;
    pen.fillStyle = this.colours.line;
    pen.fillRect(GUTTER, y - 1, this.width, 2);
    if (!choice.cones) return;
    const { cones } = choice;
    const pastEnd = events.findLastIndex((event) => cones[event] === PAST) + 1;
    const futureStart = events.findLastIndex((event) => !(cones[event] & FUTURE)) + 1;
    const half = Math.min(11, this.laneHeight / 3);
    pen.globalAlpha = 0.13;
    for (const [from, to] of [[0, pastEnd], [pastEnd, futureStart], [futureStart, events.length]]) {
      if (from >= to) continue;
      const pad = Math.min(half, this.step / 2);
      const [left, right] = [cut(this.x(events[from]) - pad), cut(this.x(events[to - 1]) + pad)];
      pen.fillStyle = this.colourOf(events[to - 1]);
      pen.beginPath();
      pen.roundRect(left, y - half, right - left, 2 * half, half);
      pen.fill();
    }
  }

  /** @param {number[]} events @param {number} radius */
  drawArrows(events, radius) {
    const faintness = Math.max(0.1, Math.min(0.75, 3.6 / Math.sqrt(events.length + 1)));
    const { selected, pinned } = this.choice;
    for (const event of events) {
      for (const cause of this.model.events.causes[event]) {
        const isChosen = [selected, pinned].some((chosen) => chosen === cause || chosen === event);
        this.pen.globalAlpha = (isChosen ? 0.9 : faintness) * this.opacityOf(event);
        // An arrow is in the past if it ends there, and in the future if it starts there.
        const cones = this.choice.cones;
        const colour = !cones ? "event" : cones[event] & PAST ? "past" : cones[cause] & FUTURE ? "future" : "event";
        this.arrow(cause, event, radius, this.colours[colour], isChosen ? 1.8 : 1.2);
      }
    }
  }

  /** @param {number} radius */
  drawComparison(radius) {
    const { path = [], common = [] } = this.choice.comparison ?? {};
    this.pen.globalAlpha = 1;
    const turns = path.filter((event, at) => [path[at - 1], path[at + 1]].some((next) => this.model.events.lane[next] !== this.model.events.lane[event]));
    turns.slice(1).forEach((event, at) => this.arrow(turns[at], event, radius, this.colours.ink, 2.5));
    for (const event of common.filter((it) => this.isShown(it))) {
      this.ring(event, radius + 6, this.colours.past, 2);
      if (common.length <= 3) this.tag("parted here", this.x(event), this.y(event) - radius - 21, this.colours.past);
    }
  }

  /** @param {number} event @param {number} radius */
  drawEvent(event, radius) {
    const { pen } = this;
    const [x, y, kind] = [this.x(event), this.y(event), this.model.events.kind[event]];
    pen.globalAlpha = this.opacityOf(event) * (kind === kind.toLowerCase() ? 1 : 0.6);
    pen.fillStyle = this.colourOf(event);
    if (radius < 2) return pen.fillRect(x - 1, y - 3, 2, 6);
    pen.beginPath();
    if ("pP".includes(kind)) {
      const reach = 1.35 * radius;
      [[reach, 0], [0, reach], [-reach, 0], [0, -reach]].forEach(([dx, dy]) => pen.lineTo(x + dx, y + dy));
    } else if (kind === "l") pen.rect(x - 0.8 * radius, y - 0.8 * radius, 1.6 * radius, 1.6 * radius);
    else pen.arc(x, y, 0.9 * radius, 0, 2 * Math.PI);
    pen.fill();
  }

  /** @param {number} event */
  drawCaption(event) {
    const { model, pen } = this;
    const clock = model.clock(event);
    const vector = this.choice.lanes.length <= 6 ? `[${this.choice.lanes.map((lane) => clock.get(lane) ?? 0).join(" ")}]` : `${model.events.counter[event]}`;
    const words = (model.text("label", event) || (model.text("destination", event).split(/[.:]/).at(-1) ?? "")).split(" ");
    const cut = pen.measureText(words.join(" ")).width > this.step - 8 && this.laneHeight >= 90 ? Math.ceil(words.length / 2) : words.length;
    const lines = [vector, words.slice(0, cut).join(" "), words.slice(cut).join(" ")].slice(0, this.laneHeight >= 70 ? 3 : 1);
    pen.globalAlpha = this.opacityOf(event);
    pen.textAlign = "center";
    lines.forEach((line, at) => {
      const place = /** @type {const} */ ([this.shorten(line, this.step - 6), this.x(event), this.y(event) + 25 + 14 * at]);
      [pen.strokeStyle, pen.lineWidth, pen.fillStyle] = [this.colours.paper, 4, this.colours[at ? "ink" : "muted"]];
      pen.strokeText(...place);
      pen.fillText(...place);
    });
  }

  /** @param {number} radius */
  drawFindings(radius) {
    const { pen, choice } = this;
    const taken = new Set();
    pen.globalAlpha = 1;
    for (const { kind, message, other, delivery } of choice.findings) {
      const colour = this.colours[kind] ?? this.colours.notice;
      for (const event of delivery === null ? [message, other] : [delivery]) {
        if (event === null || !this.isShown(event)) continue;
        const x = this.x(event);
        const spot = Math.round(x / 6) * this.rows.length + this.model.events.lane[event];
        if (x < GUTTER || x > this.width || taken.has(spot)) continue;
        taken.add(spot);
        if (radius >= 2) this.ring(event, radius + 4.5, colour, 2);
        else {
          pen.fillStyle = colour;
          pen.fillRect(x - 1, this.y(event) - 11, 2, 6);
        }
      }
    }
    const { kind = "", message = null, other = null } = choice.finding ?? {};
    if (message === null || other === null || !this.isShown(message) || !this.isShown(other)) return;
    const colour = this.colours[kind] ?? this.colours.notice;
    const [x, y] = [(this.x(message) + this.x(other)) / 2, (this.y(message) + this.y(other)) / 2];
    [pen.strokeStyle, pen.lineWidth] = [colour, 2];
    pen.setLineDash([5, 4]);
    pen.beginPath();
    pen.moveTo(this.x(message), this.y(message));
    pen.quadraticCurveTo(x + 110, y, this.x(other), this.y(other));
    pen.stroke();
    pen.setLineDash([]);
    this.tag(kind, x + 55, y, colour);
  }

  /** @param {number[]} lanes */
  drawGutter(lanes) {
    const { pen } = this;
    pen.globalAlpha = 1;
    pen.fillStyle = this.colours.paper;
    pen.fillRect(0, 0, GUTTER, this.height);
    [pen.fillStyle, pen.textAlign, pen.font] = [this.colours.ink, "left", "600 13px Inter, system-ui, sans-serif"];
    for (const lane of lanes) pen.fillText(this.shorten(this.model.names[lane], GUTTER - 22), 16, this.yOfRow(this.rows[lane]));
  }

  drawOverview() {
    const pen = prepare(this.overview);
    const [width, height] = [this.overview.clientWidth, this.overview.clientHeight];
    const scale = (width - 2) / Math.max(1, this.model.maxDepth);
    const [from, to] = [this.depthAt(GUTTER) * scale, this.depthAt(this.width) * scale];
    pen.fillStyle = this.colours.line;
    pen.fillRect(from, 0, Math.max(3, to - from), height);
    const taken = new Uint8Array(width + 1);
    for (const { kind, message, delivery } of this.choice.findings) {
      const x = Math.round(this.model.depth[delivery ?? message] * scale);
      if (taken[x]) continue;
      taken[x] = 1;
      pen.fillStyle = this.colours[kind] ?? this.colours.notice;
      pen.fillRect(x, 8, 2, height - 16);
    }
  }

  /** @param {number} from @param {number} to @param {number} gap @param {string} colour @param {number} width */
  arrow(from, to, gap, colour, width) {
    if (!this.isShown(from) || !this.isShown(to)) return;
    const { pen } = this;
    const angle = Math.atan2(this.y(to) - this.y(from), this.x(to) - this.x(from));
    /** @type {(distance: number, turn: number) => [number, number]} */
    const back = (distance, turn) => [this.x(to) - distance * Math.cos(angle + turn), this.y(to) - distance * Math.sin(angle + turn)];
    [pen.strokeStyle, pen.fillStyle, pen.lineWidth] = [colour, colour, width];
    pen.beginPath();
    pen.moveTo(this.x(from), this.y(from));
    pen.lineTo(...back(2 * gap + 2, 0));
    pen.stroke();
    pen.beginPath();
    [back(gap + 1, 0), back(2.5 * gap + 2, 0.24), back(2.5 * gap + 2, -0.24)].forEach((point) => pen.lineTo(...point));
    pen.fill();
  }

  /** @param {number} event @param {number} radius @param {string} colour @param {number} width */
  ring(event, radius, colour, width) {
    [this.pen.strokeStyle, this.pen.lineWidth] = [colour, width];
    this.pen.beginPath();
    this.pen.arc(this.x(event), this.y(event), radius, 0, 2 * Math.PI);
    this.pen.stroke();
  }

  /** @param {string} text @param {number} x @param {number} y @param {string} colour */
  tag(text, x, y, colour) {
    const { pen } = this;
    const width = pen.measureText(text).width + 16;
    [pen.fillStyle, pen.textAlign] = [colour, "center"];
    pen.beginPath();
    pen.roundRect(x - width / 2, y - 10, width, 20, 10);
    pen.fill();
    pen.fillStyle = this.colours.paper;
    pen.fillText(text, x, y);
  }

  /** @param {string} text @param {number} width @returns {string} */
  shorten(text, width) {
    const whole = this.pen.measureText(text).width;
    return whole <= width ? text : `${text.slice(0, Math.floor((text.length * width) / whole) - 1)}…`;
  }
}

/** Clears a canvas at the screen's resolution. @param {HTMLCanvasElement} canvas @returns {CanvasRenderingContext2D} */
function prepare(canvas) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) [canvas.width, canvas.height] = [width, height];
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  [pen.font, pen.textBaseline, pen.lineJoin] = ["11.5px Inter, system-ui, sans-serif", "middle", "round"];
  return pen;
}
