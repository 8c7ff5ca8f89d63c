// The chosen region's threads and ranks. Their rows wait as packed JSON, where a cell is [text, value, role].

const WORK_PARTS = { work: "work", waiting: "waiting", "off CPU": "off" }; // from header to class
const MOST_LABELLED_COLUMNS = 12;

function dataCell([text, value, role = ""], column) {
  const cell = element("td", { className: column ? role : "text" }, text);
  if (value !== null) cell.dataset.value = value;
  return cell;
}

// Work and waiting where they were measured, and otherwise the first figure after the calls.
function barParts({ headers, cells }) {
  const parts = Object.keys(WORK_PARTS).filter((header) => headers.includes(header));
  const hasValues = (header, column) => !/calls|^(wall )?time$/.test(header) && cells.some((row) => row[column][1]);
  return (parts.length ? parts : headers.filter(hasValues).slice(0, 1)).map((header) => ({
    header,
    column: headers.indexOf(header),
    className: WORK_PARTS[header] ?? "work",
  }));
}

function drawRows(container, rows) {
  const parts = barParts(rows);
  const lengthOf = (row) => parts.reduce((sum, { column }) => sum + (row[column][1] ?? 0), 0);
  const longest = rows.cells.reduce((most, row) => Math.max(most, lengthOf(row)), 0);
  const heads = rows.headers.map((header, column) =>
    element("th", { scope: "col", className: column ? "" : "text" }, element("button", {}, header)),
  );
  const keys = parts.flatMap(({ header, className }) => [element("i", { className: `key ${className}` }), header]);
  if (longest) heads.splice(1, 0, element("th", { scope: "col", className: "stack" }, ...keys));
  const body = element("tbody");
  for (const row of rows.cells) {
    const cells = row.map(dataCell);
    const pieces = parts.map(({ column, className }) =>
      element("i", { className, style: `width: ${(100 * (row[column][1] ?? 0)) / longest}%` }),
    );
    if (longest) cells.splice(1, 0, element("td", { className: "stack" }, element("div", {}, ...pieces)));
    body.append(element("tr", {}, ...cells));
  }
  const head = element("thead", {}, element("tr", {}, ...heads));
  container.replaceChildren(element("table", { className: "sortable" }, head, body));
  holdBack(container);
}

function drawHeatMap(article, { cells, places }, column) {
  const ascending = (numbers) => [...new Set(numbers)].sort((a, b) => a - b);
  const positions = ascending(places.map(([, position]) => position));
  const byPlace = new Map(places.map((place, index) => [String(place), cells[index]]));
  const known = cells.map((row) => row[column]).filter(([, value]) => value !== null);
  const largest = known.reduce((a, b) => (b[1] > a[1] ? b : a), ["0", 0]);
  const isLabelled = positions.length <= MOST_LABELLED_COLUMNS;

  function square(rank, position) {
    const row = byPlace.get(String([rank, position]));
    const [text, value] = row ? row[column] : ["never ran", null];
    const mark = value === null ? "" : text.match(/^[^\d-]?/)[0];
    const cell = dataCell([isLabelled ? text : mark, value, value === null ? "empty" : ""], 1);
    cell.title = cell.ariaLabel = `${row ? row[0][0] : `rank ${rank}`}: ${text}`;
    const heat = largest[1] && value / largest[1];
    cell.style.setProperty("--heat", `${100 * heat}%`);
    return cell;
  }

  const heads = positions.map((position) => element("th", {}, isLabelled ? `thread ${position}` : position));
  const lines = ascending(places.map(([rank]) => rank)).map((rank) =>
    element("tr", {}, element("th", { scope: "row" }, `rank ${rank}`), ...positions.map((at) => square(rank, at))),
  );
  const head = element("thead", {}, element("tr", {}, element("th"), ...heads));
  const table = element("table", { className: isLabelled ? "" : "dense" }, head, element("tbody", {}, ...lines));
  article.querySelector(".heat").replaceChildren(table);
  article.querySelector(".heat-scale").replaceChildren("0", element("i"), largest[0]);
}

function setUpHeatMap(article, rows) {
  const measure = article.querySelector(".heat-measure");
  measure.append(...rows.headers.map((header, column) => new Option(header, column)).slice(1));
  measure.value = barParts(rows)[0]?.column ?? 1;
  measure.onchange = () => drawHeatMap(article, rows, measure.value);
  measure.onchange();
}

async function showRegion(index) {
  const articles = document.querySelectorAll("#detail article");
  articles.forEach((article, at) => article.classList.toggle("chosen", at === index));
  for (const container of articles[index].querySelectorAll("[data-rows]")) {
    const packed = container.dataset.rows;
    if (!packed) continue; // An earlier call is drawing it.
    container.dataset.rows = "";
    const rows = await unpack(packed);
    drawRows(container, rows);
    if (rows.places.length) setUpHeatMap(articles[index], rows);
    delete container.dataset.rows;
  }
}

const chooser = document.getElementById("region");
if (chooser) {
  chooser.onchange = () => showRegion(chooser.selectedIndex);
  chooser.onchange();
  document.addEventListener("click", ({ target }) => {
    if (!target.matches("a.region")) return;
    const index = [...chooser.options].findIndex((option) => option.textContent === target.textContent);
    if (index >= 0) showRegion((chooser.selectedIndex = index));
  });
}
