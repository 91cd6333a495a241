"use strict";
/* exported Model, PAST, FUTURE, lowerBound */

/**
 * What `data.rs` writes. An event is its place in the columns, and causes come first.
 * @typedef {object} Data
 * @property {string} jaeger
 * @property {boolean} exact Whether events that no path joins are certainly concurrent.
 * @property {string[]} texts
 * @property {[string, string | null][]} lanes
 * @property {{lane: number[], counter: number[], kind: string, causes: number[][], clock: number[][],
 *   label: number[], destination: number[], key: number[], trace: (string | null)[],
 *   millis: (number | null)[]}} events
 * @property {[string, number, number | null, number | null][]} findings
 */
/** @typedef {{kind: string, message: number, other: number | null, delivery: number | null}} Finding */
/** @typedef {{relation: string, path: number[], common: number[]}} Comparison */

const PAST = 1;
const FUTURE = 2;

/**
 * The first place in a sorted list whose key is at least `value`.
 * @param {number[]} list @param {ArrayLike<number>} keys @param {number} value
 * @returns {number}
 */
function lowerBound(list, keys, value) {
  let [low, high] = [0, list.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (keys[list[middle]] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The events, and every question about them. It knows nothing of the page. */
class Model {
  /** @param {Data} data */
  constructor(data) {
    this.data = data;
    this.events = data.events;
    this.count = data.events.lane.length;
    /** @type {number[][]} */
    this.laneEvents = data.lanes.map(() => []);
    this.previous = new Int32Array(this.count);
    /** The length of the longest chain that leads to each event: its place along the timeline. */
    this.depth = new Int32Array(this.count);
    this.maxDepth = 0;
    for (let event = 0; event < this.count; event++) {
      const lane = this.laneEvents[this.events.lane[event]];
      this.previous[event] = lane.at(-1) ?? -1;
      lane.push(event);
      this.eachParent(event, (parent) => {
        this.depth[event] = Math.max(this.depth[event], this.depth[parent] + 1);
      });
      this.maxDepth = Math.max(this.maxDepth, this.depth[event]);
    }

    /** @type {Map<string, number>} */
    const uses = new Map();
    for (const [name] of data.lanes) uses.set(name, (uses.get(name) ?? 0) + 1);
    this.names = data.lanes.map(([name, id]) => (uses.get(name) === 1 || !id ? name : `${name}#${id.slice(0, 4)}`));
    /** @type {Finding[]} */
    this.findings = data.findings.map(([kind, message, other, delivery]) => ({ kind, message, other, delivery }));
  }

  /** @param {number} event @param {(parent: number) => void} visit */
  eachParent(event, visit) {
    if (this.previous[event] >= 0) visit(this.previous[event]);
    for (const cause of this.events.causes[event]) visit(cause);
  }

  /** @param {number} event @returns {string} */
  title(event) {
    return `${this.names[this.events.lane[event]]}:${this.events.counter[event]}`;
  }

  /** @param {"label" | "destination" | "key"} field @param {number} event @returns {string} */
  text(field, event) {
    return this.data.texts[this.events[field][event]];
  }

  /** @param {number} event @returns {Map<number, number>} Counters by lane. */
  clock(event) {
    const clock = new Map();
    for (const earlier of this.laneEvents[this.events.lane[event]]) {
      if (earlier > event) break;
      const changes = this.events.clock[earlier];
      for (let at = 0; at < changes.length; at += 2) clock.set(changes[at], changes[at + 1]);
    }
    return clock;
  }

  /** @param {number} origin @returns {Uint8Array} PAST, FUTURE, both for the origin, or zero. */
  cones(origin) {
    const cones = new Uint8Array(this.count);
    cones[origin] = PAST | FUTURE;
    for (let event = origin; event >= 0; event--) {
      if (cones[event] & PAST) this.eachParent(event, (parent) => (cones[parent] = PAST));
    }
    for (let event = origin + 1; event < this.count; event++) {
      this.eachParent(event, (parent) => (cones[event] |= cones[parent] & FUTURE));
    }
    return cones;
  }

  /** @param {number} a @param {number} b @returns {Comparison} How `a` stands to `b`. */
  compare(a, b) {
    const [ofA, ofB] = [this.cones(a), this.cones(b)];
    if (ofA[b]) {
      return { relation: a < b ? "before" : "after", path: this.path(Math.min(a, b), Math.max(a, b)), common: [] };
    }
    // The last common causes are those that lead to no other common cause.
    const common = [];
    const superseded = new Uint8Array(this.count);
    for (let event = Math.min(a, b); event >= 0; event--) {
      if (!(ofA[event] & ofB[event] & PAST)) continue;
      if (!superseded[event]) common.push(event);
      this.eachParent(event, (parent) => (superseded[parent] = 1));
    }
    return { relation: this.data.exact ? "concurrent" : "unknown", path: [], common };
  }

  /** @param {number} from @param {number} to @returns {number[]} The path with fewest messages. */
  path(from, to) {
    const messages = new Float64Array(this.count).fill(Infinity);
    const via = new Int32Array(this.count);
    messages[from] = 0;
    for (let event = from + 1; event <= to; event++) {
      this.eachParent(event, (parent) => {
        const cost = messages[parent] + Number(parent !== this.previous[event]);
        if (cost < messages[event]) [messages[event], via[event]] = [cost, parent];
      });
    }
    const path = [to];
    for (let event = to; event !== from; event = via[event]) path.push(via[event]);
    return path.reverse();
  }

  /** @param {string} key @param {string} text @returns {Uint8Array | null} Null if nothing is asked. */
  matching(key, text) {
    if (!key && !text) return null;
    const { texts } = this.data;
    const isWholeKey = texts.includes(key);
    const holds = (/** @type {string} */ whole, /** @type {string} */ part) => whole.toLowerCase().includes(part.toLowerCase());
    const hasKey = texts.map((it) => (isWholeKey && key ? it === key : holds(it, key)));
    const hasText = texts.map((it) => holds(it, text));
    const { label, destination, key: keys } = this.events;
    return Uint8Array.from(keys, (itsKey, event) =>
      Number(hasKey[itsKey] && (hasText[label[event]] || hasText[destination[event]] || hasText[itsKey])),
    );
  }
}
