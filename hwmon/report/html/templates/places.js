// Places where threads slept, each of which unfolds into its call path. places.py describes them.

function placeItem([cause, time, share, text, path]) {
  const figures = [time, share].map((figure) => element("span", { className: markClass(figure) }, figure));
  const what = element("span", {}, element("span", { className: "words" }, text));
  if (cause) what.prepend(element("span", { className: "reason" }, causeKey(cause), CAUSE_NAMES[cause]));
  const frames = path.length ? path : ["The path is not known."];
  const list = element("ol", { className: "path code", ariaLabel: "Call path, outermost first" });
  list.append(...frames.map((frame) => element("li", {}, frame)));
  return element("details", { className: "place" }, element("summary", {}, ...figures, what), list);
}

function drawPlaces(container, places) {
  container.append(...places.map(placeItem));
}

// What stands below the row of a slow call. slow_calls.py describes it.
function callDetail([summary, places, inside]) {
  if (!places.length && !inside.length) return element("p", {}, summary);
  const detail = element("details", {}, element("summary", {}, summary));
  drawPlaces(detail, places);
  if (!inside.length) return detail;
  const headers = ["regions inside", "calls", "wall time", "usual calls", "usual time"].slice(0, inside[0].length);
  const cell = (tag) => (text, column) => element(tag, { className: column ? markClass(text) : "text" }, column ? text : labelOf(text));
  const rowOf = ([name, ...figures]) => element("tr", {}, ...[regionLink(name), ...figures].map(cell("td")));
  const head = element("thead", {}, element("tr", {}, ...headers.map(cell("th"))));
  const body = element("tbody", {}, ...inside.map(rowOf));
  detail.append(element("div", { className: "scroll inside" }, element("table", {}, head, body)));
  return detail;
}

// Each container is drawn once, and loses its attribute when that is done.
async function drawPacked(parent, key, draw) {
  for (const container of parent.querySelectorAll(`[data-${key}]`)) {
    const packed = container.dataset[key];
    if (!packed) continue; // An earlier call is drawing it.
    container.dataset[key] = "";
    draw(container, await unpack(packed));
    delete container.dataset[key];
  }
}

if (document.getElementById("locks")) drawPacked(document.getElementById("locks"), "places", drawPlaces);
