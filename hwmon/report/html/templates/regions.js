// The chosen region's threads, ranks and slowest calls. Their rows wait as packed JSON, where a cell is [text, value, role].

const MOST_LABELLED_COLUMNS = 12;

function dataCell([text, value, role = ""], column) {
  const cell = element("td", { className: column ? role : "text" }, column ? text : labelOf(text));
  if (value !== null) cell.dataset.value = value;
  return cell;
}

function headOf({ headers, bar }) {
  const causes = new Map(bar);
  return headers.map((header, column) => {
    const key = causes.has(column) ? [causeKey(causes.get(column))] : [];
    const words = header.split(/( )/).map((word) => (word === " " ? word : element("span", {}, word)));
    return element("th", { scope: "col", className: column ? "" : "text" }, element("button", {}, ...words, ...key));
  });
}

function barOf(row, { headers, bar }, longest) {
  const pieces = bar.map(([column, cause]) => {
    const [text, value] = row[column];
    const style = `width: ${(100 * (value ?? 0)) / longest}%`;
    return element("i", { className: `cause-${cause}`, title: `${headers[column]}: ${text}`, style });
  });
  return element("td", { className: "stack" }, element("div", { className: "cause-bar" }, ...pieces));
}

// As a child of the row above, it follows that when the table is sorted.
function detailRow(detail, colSpan) {
  const row = element("tr", { className: "detail" }, element("td", { colSpan }, callDetail(detail)));
  row.dataset.depth = 1;
  return row;
}

function drawRows(container, rows) {
  const lengthOf = (row) => rows.bar.reduce((sum, [column]) => sum + (row[column][1] ?? 0), 0);
  const longest = rows.cells.reduce((most, row) => Math.max(most, lengthOf(row)), 0);
  const heads = headOf(rows);
  if (longest) heads.splice(1, 0, element("th", { scope: "col", className: "stack" }));
  const body = element("tbody");
  for (const [index, row] of rows.cells.entries()) {
    const cells = row.map(dataCell);
    if (longest) cells.splice(1, 0, barOf(row, rows, longest));
    body.append(element("tr", {}, ...cells));
    if (rows.details[index]) body.append(detailRow(rows.details[index], cells.length));
  }
  const head = element("thead", {}, element("tr", {}, ...heads));
  container.replaceChildren(element("table", { className: "sortable" }, head, body));
  holdBack(container);
  if (rows.places.length) setUpHeatMap(container.closest("article"), rows);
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
  const layout = positions.length === 1 ? "tiles" : isLabelled ? "" : "dense";
  const table = element("table", { className: layout }, head, element("tbody", {}, ...lines));
  article.querySelector(".heat").replaceChildren(table);
  article.querySelector(".heat-scale").replaceChildren("0", element("i"), largest[0]);
}

function setUpHeatMap(article, rows) {
  const measure = article.querySelector(".heat-measure");
  measure.append(...rows.headers.map((header, column) => new Option(header, column)).slice(1));
  measure.value = rows.bar[0]?.[0] ?? 1;
  measure.onchange = () => drawHeatMap(article, rows, measure.value);
  measure.onchange();
}

const articles = [...document.querySelectorAll("#detail article")];
const chooser = document.getElementById("region");

function showRegion(article) {
  for (const each of articles) each.classList.toggle("chosen", each === article);
  chooser.selectedIndex = articles.indexOf(article);
  drawPacked(article, "rows", drawRows);
  drawPacked(article, "places", drawPlaces);
}
