// Shows what `parts.py` describes. The address's fragment says which model and which checkpoint.
// All text is set as text. Elements are kept where they can be, so that the focus stays.
"use strict";

const ROWS = 20, POLL_MS = 2000, BUSY_POLL_MS = 5000, PATIENCE_MS = 8000;
const $ = (selector) => document.querySelector(selector);
const held = $("#held") && JSON.parse($("#held").textContent);
const view = { sortBy: "learned", isRising: false, page: 0, overview: null, table: null, turn: 0 };
const collator = new Intl.Collator(undefined, { numeric: true });

// Addresses and data

const wanted = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1) || location.search));

function link(changes) {
  const parts = Object.entries({ ...wanted(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(parts)}`;
}

async function get(what, query = {}) {
  if (held) {
    const isIt = ([[key, target]]) => key === query.key && target === query.target;
    return { overview: held.overview, table: held.tables[query.at], model: held.models.find(isIt)?.[1] }[what];
  }
  const address = `${location.origin}${location.pathname}page/${what}?${new URLSearchParams(query)}`;
  const answer = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!answer.ok) throw new Error((await answer.json()).error);
  return answer.json();
}

// Text and tables

function number(value, digits = 6, signDisplay = "auto") {
  if (value === null || value === undefined || Number.isNaN(value)) return "–";
  const size = Math.abs(value), isFar = size && (size < 1e-4 || size >= 1e15);
  const precision = Number.isInteger(value) && !isFar ? {} : { maximumSignificantDigits: digits };
  const notation = isFar ? "scientific" : "standard";
  return value.toLocaleString("en", { ...precision, notation, signDisplay }).replace("E", "e");
}

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function resize(parent, count, make) {
  while (parent.children.length > count) parent.lastChild.remove();
  while (parent.children.length < count) parent.append(make());
}

// A cell is a text, or {text, href, isCurrent}, or in the header {text, onclick, sort}.
function fill(table, header, rows) {
  const lines = header ? [header, ...rows] : rows;
  resize(table, lines.length, () => element("tr"));
  lines.forEach((cells, at) => {
    const line = table.children[at];
    resize(line, cells.length, () => element(header && !at ? "th" : "td"));
    cells.forEach((cell, column) => {
      const node = line.children[column];
      if (typeof cell === "string") return setText(node, cell);
      const inner = node.firstElementChild ?? element(cell.href ? "a" : "button");
      if (!inner.parentElement) node.replaceChildren(inner);
      setText(inner, cell.text);
      if (cell.href) Object.assign(inner, { href: cell.href, ariaCurrent: cell.isCurrent || null });
      else [inner.onclick, node.ariaSort] = [cell.onclick, cell.sort];
    });
  });
}

function setTile(tile, { tone, headline, detail }) {
  tile.className = `tile ${tone}`;
  setText(tile.children[0], headline);
  setText(tile.children[1], detail);
}

const shown = (selector, isShown) => !($(selector).hidden = !isShown);

// The parts of the page

function showRun(overview, moment) {
  setText($("#title"), overview.title);
  setText($("#subtitle"), overview.subtitle);
  document.title = `${overview.title}: ${moment.status.headline}`;
  setTile($("#status"), moment.status);
  setTile($("#verdict"), moment.verdict);
  const counts = Object.entries(moment.counts).map(([name, count]) => [name, number(count)]);
  const figures = [...counts, ...Object.entries(moment.figures)];
  resize($("#figures"), figures.length, () => element("div", {}, element("dt"), element("dd")));
  figures.forEach((texts, at) => texts.forEach((text, part) => setText($("#figures").children[at].children[part], text)));
  if (shown("#flow", overview.charts.length)) drawCharts($("#flow .charts"), overview.charts);
  if (shown("#skips", moment.skips.length)) {
    const rows = moment.skips.map((each) => [each.reason, number(each.count), each.examples.join("\n")]);
    fill($("#skips table"), ["reason", "records", rows.some((row) => row[2]) ? "the latest" : ""], rows);
  }
  if (shown("#saves", overview.checkpoints.length)) {
    const [header, ...rows] = overview.checkpoints;
    const linked = ([text, ...rest]) => [{ text, href: link({ at: text }), isCurrent: +text === moment.number }, ...rest];
    setText($("#saves h2"), moment.number ? "Timeline" : "The latest checkpoints");
    fill($("#saves table"), header, moment.number ? rows.map(linked) : rows);
  }
}

function showModel(label, page, detail) {
  const isAsked = "key" in wanted();
  shown("#model", detail || isAsked);
  setText($("#label"), label || "The model");
  setText($("#equation"), detail?.equation ?? (held ? "This file does not hold its model." : "There is no such model here."));
  setText($("#own-verdict"), detail && label ? `${detail.verdict.headline}. ${detail.verdict.detail}` : "");
  drawCharts($("#course"), detail ? page.charts : []);
  if (!shown("#theta", detail)) return;
  drawCharts($("#thetas"), page.thetas);
  const width = detail.terms.some((term) => term[2] !== null) ? 3 : 2;
  const terms = detail.terms.map(([name, value, error]) => [name, number(value), number(error, 3)].slice(0, width));
  fill($("#terms"), ["term", "θ", "std. error, if errors are independent"].slice(0, width), terms);
  fill($("#scores"), ["score", ""], Object.entries(detail.figures).map(([name, value]) => [name, number(value, 4)]));
}

const labelOf = (key, target) => [key, target].filter(Boolean).join(" · ");

function showTable() {
  const { table, sortBy, isRising, address } = view;
  if (!shown("#models", table && (table.total > 1 || table.keys[0]))) return;
  const labels = (table.labels ??= table.keys.map((key, row) => labelOf(key, table.targets[row])));
  const sought = $("#search").value.trim().toLowerCase(), column = table.columns[sortBy], sign = isRising ? 1 : -1;
  const order = column
    ? (a, b) => (column[a] === null) - (column[b] === null) || sign * (column[a] - column[b])
    : (a, b) => sign * collator.compare(labels[a], labels[b]);
  const rows = [...labels.keys()].filter((row) => labels[row].toLowerCase().includes(sought)).sort(order);
  const lastPage = Math.max(Math.ceil(rows.length / ROWS) - 1, 0);
  view.page = Math.min(Math.max(view.page, 0), lastPage);
  const first = view.page * ROWS, visible = rows.slice(first, first + ROWS);
  const header = ["symbol", ...Object.keys(table.columns)].map((text) => ({
    text,
    sort: text === sortBy ? (isRising ? "ascending" : "descending") : null,
    onclick() {
      Object.assign(view, { sortBy: text, isRising: text === sortBy ? !isRising : text === "symbol", page: 0 });
      showTable();
    },
  }));
  fill($("#table"), header, visible.map((row) => {
    const key = table.keys[row], target = table.targets[row];
    const isCurrent = key === address.key && target === address.target;
    const figures = Object.values(table.columns).map((each) => number(each[row], 3));
    return [{ text: labels[row], href: link({ key, target }), isCurrent }, ...figures];
  }));
  const range = rows.length ? `${number(first + 1)} to ${number(first + visible.length)} of ${number(rows.length)}` : "None";
  const isPart = labels.length < table.total;
  setText($("#shown"), range + (isPart ? `. This file holds the busiest of ${number(table.total)}.` : ""));
  [$("#previous").ariaDisabled, $("#next").ariaDisabled] = [!view.page, view.page === lastPage];
}

function showTimeline(overview, moment, before) {
  if (!shown("#timeline", moment.number)) return;
  const choices = overview.checkpoints.slice(1).map(([at, saved]) => [at, `${at}: ${saved}`]);
  for (const [select, options, chosen] of [
    [$("#at"), [["", "the newest"], ...choices], +wanted().at === moment.number ? moment.number : ""],
    [$("#from"), [["", "none"], ...choices], before?.number ?? ""],
  ]) {
    resize(select, options.length, () => element("option"));
    options.forEach(([value, text], at) => Object.assign(select.children[at], { value, text }));
    select.value = chosen;
  }
  const gone = ["at", "from"].map((name) => wanted()[name]).filter((at) => at && !choices.some(([each]) => each === at));
  setText($("#note"), gone.length ? `Checkpoint ${gone.join(" and ")} is not kept any more.` : overview.note ?? "");
  fill($("#facts"), null, Object.entries(moment.facts));
  if (shown("#rollback", moment.command && moment !== overview.moments.at(-1))) setText($("#command"), moment.command);
}

function showDifference(label, page, [a, b], tables) {
  if (!shown("#difference", a)) return;
  const [old, now] = [a, b].map((moment) => {
    const detail = page?.moments[moment.number];
    return new Map([
      ...Object.entries(moment.counts),
      ...moment.skips.map((each) => [`skipped: ${each.reason}`, each.count]),
      ...(detail?.terms ?? []).map(([name, value]) => [`θ: ${name}`, value]),
      ...Object.entries(detail?.figures ?? {}),
    ]);
  });
  const rows = [...new Set([...now.keys(), ...old.keys()])].map((name) => {
    const [from, to] = [old, now].map((each) => each.get(name) ?? (name.startsWith("skipped") ? 0 : NaN));
    return [name, number(from), number(to), number(to - from, 4, "exceptZero")];
  });
  const facts = Object.keys(b.facts).filter((name) => a.facts[name] !== b.facts[name]);
  setText($("#difference h2"), `From checkpoint ${a.number} to ${b.number}${label ? `, with the model of ${label}` : ""}`);
  fill($("#difference table"), ["", `${a.number}`, `${b.number}`, "change"],
    [...rows, ...facts.map((name) => [name, a.facts[name] ?? "–", b.facts[name], ""])]);
  const [had, has] = tables.map((table) => new Set(table.keys.filter(Boolean)));
  const listed = (what, these, others) => {
    const keys = [...these].filter((key) => !others.has(key));
    return keys.length ? `Keys ${what}: ${keys.slice(0, 20).join(", ")}${keys[20] ? `, and ${number(keys.length - 20)} more` : ""}. ` : "";
  };
  const areWhole = tables.every((table) => table.keys.length === table.total);
  setText($("#difference p"), areWhole ? listed("added", has, had) + listed("removed", had, has) : "");
}

// Keeping it current

async function refresh() {
  const turn = ++view.turn, asked = wanted();
  clearTimeout(view.timer);
  try {
    const overview = await get("overview"), { moments } = overview;
    if (!moments.length) throw new Error("It has no checkpoint.");
    const numbered = (at) => moments.find((each) => at && each.number === +at);
    const moment = numbered(asked.at) ?? moments.at(-1), before = numbered(asked.from);
    const busiest = overview.busiest ?? ["", ""];
    const address = { key: asked.key ?? busiest[0], target: asked.target ?? busiest[1] };
    // A long table is fetched less often, and while it is out of view only once.
    const tableAge = performance.now() - view.tableAt, size = view.table?.total ?? 0;
    const isKept = view.tableOf === moment.number && size > ROWS
      && (moment.number || !view.isTableInView || tableAge < size / 2);
    const [page, table, earlier] = await Promise.all([
      get("model", address),
      isKept ? view.table : get("table", { at: moment.number ?? "" }),
      before && get("table", { at: before.number }),
    ]);
    if (turn !== view.turn) return;
    const label = labelOf(address.key, address.target), isSame = isKept && label === view.label;
    Object.assign(view, { overview, table, address, label, tableOf: moment.number, heardAt: new Date() });
    if (!isKept) view.tableAt = performance.now();
    document.body.classList.remove("lost");
    showRun(overview, moment);
    showModel(label, page, page?.moments[moment.number ?? ""]);
    showTimeline(overview, moment, before);
    showDifference(label, page, [before, moment], [earlier, table]);
    if (!isSame || moment.number) showTable();
  } catch (error) {
    if (turn !== view.turn) return;
    const since = view.heardAt ? `What is shown is from ${view.heardAt.toLocaleTimeString()}. ` : "";
    const cause = error.name === "Error" ? error.message : "It has stopped, or cannot be reached.";
    setTile($("#status"), { tone: "bad", headline: "Lost the run", detail: `${cause} ${since}Trying again.` });
    document.body.classList.add("lost");
    document.title = "Lost the run";
    view.tableOf = undefined;
  }
  if (!held && !document.hidden) view.timer = setTimeout(refresh, view.overview?.is_busy ? BUSY_POLL_MS : POLL_MS);
}

function turnPage(by) {
  view.page += by;
  showTable();
}

$("#previous").onclick = () => turnPage(-1);
$("#next").onclick = () => turnPage(1);
$("#search").oninput = () => turnPage(-view.page);
$("#search").addEventListener("keydown", (event) => event.key === "Enter" && $("#table a")?.click());
for (const name of ["at", "from"]) $(`#${name}`).onchange = (event) => (location.hash = link({ [name]: event.target.value }));
$("#table").onclick = (event) => event.target.href && setTimeout(() => $("#label").focus());
$("#saves").onclick = (event) => event.target.href && $("#at").focus();
new IntersectionObserver(([each]) => (view.isTableInView = each.isIntersecting)).observe($("#models"));
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== $("#search") && !$("#models").hidden) {
    event.preventDefault();
    $("#search").focus();
  }
});
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
