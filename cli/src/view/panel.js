/* exported Panel, element */
/* global PAST, FUTURE */

const MAX_LISTED = 200;
const MAX_LINKS = 12;
const MAX_ENTRIES = 60;
/** @type {Record<string, string>} */
const KINDS = { l: "local step", p: "publish", d: "delivery", e: "event" };

/**
 * Strings become text nodes, so no name is ever read as markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Says in words what the chart shows. */
class Panel {
  /** @param {Model} model @param {Choice} choice @param {(event: number) => void} select @param {(finding: Finding) => void} open */
  constructor(model, choice, select, open) {
    this.model = model;
    this.choice = choice;
    this.select = select;
    this.open = open;
  }

  /** @returns {Node[]} */
  detail() {
    const { selected, pinned, comparison, cones } = this.choice;
    if (selected === null || !cones) {
      return [element("p", { className: "muted" }, "Click an event to see its past, its future and what is concurrent with it. Shift-click a second to compare them.")];
    }
    if (pinned !== null && comparison) {
      return [...this.verdict(pinned, selected, comparison), this.card(pinned, selected), this.card(selected, pinned)];
    }
    const count = (/** @type {number} */ cone) => cones.reduce((sum, it) => sum + Number(it === cone), 0).toLocaleString("en");
    const counts = element(
      "p", {},
      element("b", { className: "past" }, count(PAST)), " before, ",
      element("b", { className: "future" }, count(FUTURE)), " after, ",
      element("b", { className: "concurrent" }, count(0)), this.model.data.exact ? " concurrent" : " concurrent or unknown",
    );
    const hint = pinned === null ? [] : [element("p", { className: "muted" }, "Now move to the event to compare it with.")];
    return [this.card(selected, null), counts, ...hint];
  }

  /** @param {number} a @param {number} b @param {Comparison} comparison @returns {Node[]} */
  verdict(a, b, { relation, path, common }) {
    const { model } = this;
    const isConflict = this.choice.finding?.kind === "conflict";
    const heading = isConflict ? `Conflict on ${model.text("key", a)}` : relation[0].toUpperCase() + relation.slice(1);
    const title = element("h2", { className: isConflict ? "conflict" : relation }, heading);
    const [first, second] = [model.title(a), model.title(b)];
    if (path.length > 0) {
      const lanes = model.events.lane;
      const turns = path.filter((event, at) => lanes[path[at - 1]] !== lanes[event] || lanes[path[at + 1]] !== lanes[event]);
      const lost = isConflict ? ", but the later write was not derived from the earlier: a lost update" : "";
      return [title, element("p", {}, `${first} happened ${relation} ${second}${lost}.`), this.links("Path: ", turns, " → ")];
    }
    const sentence = relation === "concurrent" || isConflict
      ? `${first} and ${second} are concurrent: neither knew of the other.`
      : `No recorded path joins ${first} and ${second}, but events are missing and clocks have forgotten.`;
    const parted = common.length > 0 ? this.links("They parted after ", common, ", ") : element("p", {}, "They have no recorded cause in common.");
    return [title, element("p", {}, sentence), parted];
  }

  /** @param {string} lead @param {number[]} events @param {string} separator @returns {Node} */
  links(lead, events, separator) {
    const link = (/** @type {number} */ event) => element("button", { className: "link", onclick: () => this.select(event) }, this.model.title(event));
    const links = events.slice(0, MAX_LINKS).flatMap((event) => [separator, link(event)]).slice(1);
    return element("p", {}, lead, ...links, events.length > MAX_LINKS ? ` and ${events.length - MAX_LINKS} more` : "");
  }

  /** @param {number} event @param {number | null} rival Entries ahead of its clock stand out. @returns {Node} */
  card(event, rival) {
    const { model } = this;
    const { kind, millis, trace, causes } = model.events;
    const theirs = rival === null ? null : model.clock(rival);
    const clock = [...model.clock(event)].sort(([a], [b]) => model.names[a].localeCompare(model.names[b], "en", { numeric: true }));
    const entries = clock.slice(0, MAX_ENTRIES).map(([lane, counter]) =>
      element("span", { className: theirs && counter > (theirs.get(lane) ?? 0) ? "ahead" : "" }, `${model.names[lane]}:${counter}`),
    );
    const time = millis[event];
    /** @type {[string, Node | string][]} */
    const fields = [
      ["Text", model.text("label", event)],
      ["On", model.text("destination", event)],
      ["Key", model.text("key", event)],
      ["From", causes[event].length > 0 ? this.links("", causes[event], ", ") : ""],
      ["Time", time === null ? "" : new Date(time).toISOString().replace("T", " ").replace("0Z", " UTC")],
      ["Clock", element("div", { className: "clock" }, ...entries, clock.length > MAX_ENTRIES ? `and ${clock.length - MAX_ENTRIES} more` : "")],
    ];
    const rows = fields.filter(([, value]) => value).flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
    const letter = kind[event].toLowerCase();
    const what = element("span", { className: "muted" }, ` ${KINDS[letter]}${letter === kind[event] ? "" : ", inferred"}`);
    const href = `${model.data.jaeger}/trace/${trace[event]}`;
    const jaeger = trace[event] ? [element("a", { href, target: "_blank", rel: "noreferrer" }, "Open in Jaeger")] : [];
    return element("article", {}, element("h3", {}, model.title(event), what), element("dl", {}, ...rows), ...jaeger);
  }

  /** @returns {Node[]} */
  findings() {
    const { model, choice } = this;
    const items = choice.findings.slice(0, MAX_LISTED).map((finding) => {
      const { kind, message, other, delivery } = finding;
      const link = { late: "after", gap: "without" }[kind] ?? "and";
      const who = model.title(message) + (other === null ? "" : ` ${link} ${model.title(other)}`);
      const where = delivery === null ? "" : `, at ${model.names[model.events.lane[delivery]]}`;
      const subject = model.text("key", message) || model.text("destination", message);
      const properties = { onclick: () => this.open(finding), ariaCurrent: String(finding === choice.finding) };
      return element("li", {}, element("button", properties, element("b", { className: kind }, kind), ` ${subject}`, element("small", {}, who + where)));
    });
    const rest = choice.findings.length - items.length;
    const note = rest > 0 ? `${rest.toLocaleString("en")} more: filter, or press N to step through.` : items.length ? "" : "None.";
    return note ? [...items, element("li", { className: "muted" }, note)] : items;
  }
}
