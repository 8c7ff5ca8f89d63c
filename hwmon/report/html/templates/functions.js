// One function of a profile, in a card of its own: its rows from the other tables, and its callers.

const functionRows = new Map(); // by name
for (const link of document.querySelectorAll('td > a[href^="#function="]')) {
  const name = parseLink(link.getAttribute("href")).get("function");
  if (!functionRows.has(name)) functionRows.set(name, []);
  functionRows.get(name).push(link.closest("tr"));
}
const functionNames = new Set([...functionRows.keys(), ...(flame?.frames ?? []).map((frame) => frame.name)]);

function titledTable(title, head, rows) {
  const table = element("table", { className: "sortable" }, head, element("tbody", {}, ...rows));
  return [element("h4", {}, title), element("div", { className: "scroll" }, table)];
}

function copiesOfRows(rows) {
  const tables = new Set(rows.map((row) => row.closest("table")));
  return [...tables].flatMap((table) => {
    const title = table.closest("details, section").querySelector("summary, h2").firstChild.textContent;
    const own = rows.filter((row) => table.contains(row));
    return titledTable(title, table.tHead.cloneNode(true), own.map((row) => row.cloneNode(true)));
  });
}

function callersOf(name) {
  const callers = new Map();
  for (const frame of flame?.frames.filter((each) => each.name === name) ?? []) {
    const times = callers.get(frame.parent.name) ?? { cpu: 0, wall: 0 };
    callers.set(frame.parent.name, { cpu: times.cpu + frame.cpu.ns, wall: times.wall + frame.wall.ns });
  }
  if (!callers.size) return [];
  const shareCell = (times, measure) => dataCell([percent(times[measure] / (flame.root[measure].ns || 1)), times[measure]], 1);
  const rows = [...callers].sort(([, a], [, b]) => b.wall - a.wall).map(([caller, times]) => {
    const label = functionNames.has(caller) ? nameLink("function", caller) : "none";
    return element("tr", {}, element("td", { className: "text" }, labelOf(label)), shareCell(times, "cpu"), shareCell(times, "wall"));
  });
  const heads = headOf({ headers: ["caller", "share of CPU", "share of wall time"], bar: [] });
  return [
    element("div", { className: "callers" }, ...titledTable("Callers", element("thead", {}, element("tr", {}, ...heads)), rows)),
    element("p", { className: "faint note" }, "These are shares of the whole flame graph, which leaves out the smallest paths."),
  ];
}

// Returns the card.
function showFunction(name) {
  const card = document.getElementById("function");
  card.replaceChildren(element("h3", {}, name), ...copiesOfRows(functionRows.get(name) ?? []), ...callersOf(name));
  card.hidden = false;
  flame?.highlight(name);
  return card;
}
