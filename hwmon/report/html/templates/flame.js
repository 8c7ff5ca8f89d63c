// The flame graph of a profile, with its search. The frames wait as packed JSON, which flame.py describes.

const MEASURE_NAMES = { wall: "wall time", cpu: "CPU time" };

const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);

// Returns the root.
function linkFrames(frames) {
  for (const [index, frame] of frames.entries()) {
    const parent = index ? frames[frame.parent] : null;
    Object.assign(frame, { parent, depth: parent ? parent.depth + 1 : 0, children: [] });
    parent?.children.push(frame);
  }
  return frames[0];
}

// The matches that lie in no other match. Their times add up without counting anything twice.
const outermostMatches = (frame) => (frame.isMatch ? [frame] : frame.children.flatMap(outermostMatches));

// Returns the frames, and a function that highlights those of one name.
function setUpFlame(section, frames) {
  const ids = ["chart", "search", "matched", "back", "legend", "details", "empty"];
  const [chart, search, matched, back, legend, details, empty] = ids.map((id) => section.querySelector(`#flame-${id}`));
  const root = linkFrames(frames);
  const chosenMeasure = () => section.querySelector("[name=flame-measure]:checked").value;
  let measure = chosenMeasure();
  let exactName = null; // A link matches one name, and typing any part of a name.
  const sizeOf = (frame) => frame[measure].ns;
  const icicle = new Icicle(chart, { roots: [root], sizeOf, boxOf, onDraw });

  function boxOf(frame) {
    const time = frame[measure];
    const [cause] = time.parts[0] ?? ["other"];
    const share = percent(time.ns / sizeOf(root));
    const properties = { ariaLabel: `${frame.name}: ${share}, mostly ${CAUSE_NAMES[cause]}` };
    const box = element("button", properties, element("b", {}, shortName(frame.name)), element("span", {}, ` ${share}`));
    box.classList.toggle("inlined", frame.inlined);
    colourByCause(box, time.parts);
    return box;
  }

  function causeItem([cause, , text], figure = text) {
    return element("li", {}, causeKey(cause), `${CAUSE_NAMES[cause]} `, element("b", {}, figure));
  }

  function showDetails(frame) {
    const place = [frame.inlined ? "inlined" : "", frame.object && `in ${frame.object}`].filter(Boolean).join(", ");
    const times = Object.entries(MEASURE_NAMES).map(([key, name]) => {
      const share = root[key].ns ? ` (${percent(frame[key].ns / root[key].ns)})` : "";
      return element("li", {}, `${name} `, element("b", {}, frame[key].text), share);
    });
    if (frame.idle) times.push(element("li", {}, "idle, left out ", element("b", {}, frame.idle)));
    details.replaceChildren(
      element("p", {}, element("b", { className: "code" }, frame.name), element("small", {}, place)),
      element("ul", {}, ...times),
      element("ul", {}, ...frame[measure].parts.map((part) => causeItem(part))),
    );
  }

  const showChosen = () => showDetails(icicle.nodeAt(document.activeElement) ?? icicle.zoomed ?? root);

  function showMatches() {
    const text = search.value.trim().toLowerCase();
    const isWanted = (name) => (exactName === null ? name.toLowerCase().includes(text) : name === exactName);
    for (const frame of frames) frame.isMatch = Boolean(text) && frame !== root && sizeOf(frame) > 0 && isWanted(frame.name);
    // A match that is too narrow to draw marks its nearest caller that is drawn.
    const hidesMatch = (frame) => frame.children.some((child) => !icicle.boxes.has(child) && outermostMatches(child).length);
    for (const [frame, box] of icicle.boxes) {
      box.classList.toggle("match", frame.isMatch);
      box.classList.toggle("hides-match", Boolean(text) && hidesMatch(frame));
    }
    chart.classList.toggle("searched", Boolean(text));
    const count = frames.filter((frame) => frame.isMatch).length;
    const share = outermostMatches(root).reduce((sum, frame) => sum + sizeOf(frame), 0) / sizeOf(root);
    const found = `${count.toLocaleString("en")} ${count === 1 ? "match" : "matches"}: ${percent(share)} of`;
    matched.textContent = text && `${count ? found : "No match in"} the ${MEASURE_NAMES[measure]}`;
  }

  function onDraw() {
    const { ns, parts } = root[measure];
    legend.replaceChildren(...parts.map((part) => causeItem(part, percent(part[1] / ns))));
    empty.hidden = ns > 0;
    back.disabled = !icicle.zoomed;
    showMatches();
    showChosen();
  }

  function zoomToNextMatch() {
    const matches = outermostMatches(root).sort((a, b) => sizeOf(b) - sizeOf(a));
    if (matches.length) icicle.zoom(matches[(matches.indexOf(icicle.zoomed) + 1) % matches.length]);
  }

  for (const choice of section.querySelectorAll("[name=flame-measure]")) {
    choice.onchange = () => {
      measure = chosenMeasure();
      icicle.draw();
    };
  }
  for (const type of ["mouseover", "focusin"]) {
    chart.addEventListener(type, ({ target }) => icicle.nodeAt(target) && showDetails(icicle.nodeAt(target)));
  }
  chart.onmouseleave = showChosen;
  search.oninput = () => {
    exactName = null;
    showMatches();
  };
  search.onkeydown = ({ key }) => {
    if (key === "Enter") zoomToNextMatch();
  };
  back.onclick = () => {
    icicle.zoom(null);
    icicle.boxes.get(root).focus(); // A disabled button cannot keep it.
  };
  icicle.draw();

  function highlight(name) {
    exactName = name;
    search.value = name;
    icicle.zoom(null);
  }
  return { root, frames: frames.slice(1), highlight };
}

const flameSection = document.getElementById("flame");
const flame = flameSection && setUpFlame(flameSection, await unpack(flameSection.dataset.frames));
flameSection?.removeAttribute("data-frames");
