// The icicle chart, drawn from the rows of the tree's table.

const NARROWEST = 0.002; // of the chart's width
const NARROWEST_LABELLED = 0.025;
const LEVEL_HEIGHT = 30;

// A C++ namespace that most names share would be all that a narrow box shows.
function commonNamespace(names) {
  const prefixes = names.map((name) => name.match(/^(?:! )?(\w+::)/)?.[1] ?? "");
  const middle = prefixes.sort()[prefixes.length >> 1];
  return prefixes.filter((prefix) => prefix === middle).length > names.length / 2 ? middle : "";
}

function setUpIcicle(chart, measure, roots) {
  const cellOf = (node) => node.row.cells[measure.value];
  const sizeOf = (node) => Math.max(valueOf(cellOf(node)) ?? 0, 0);
  const sum = (nodes) => nodes.reduce((total, node) => total + sizeOf(node), 0);
  const namespace = commonNamespace([...document.querySelectorAll("#tree a")].map((link) => link.textContent));
  let zoomed = null;

  function addBox(node, left, width, isAbove) {
    const name = node.row.cells[0].textContent;
    const figure = cellOf(node).textContent;
    const label = name.replace(namespace, "");
    const box = element("button", { title: `${name}: ${figure}` }, element("b", {}, label), element("span", {}, ` ${figure}`));
    const hue = [...name].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 997, 0) % 90;
    box.classList.toggle("above", isAbove);
    box.classList.toggle("narrow", width < NARROWEST_LABELLED);
    box.style.cssText = `left: ${100 * left}%; width: ${100 * width}%; top: ${LEVEL_HEIGHT * node.depth}px;
      --hue: ${170 + hue}`;
    box.onclick = () => {
      zoomed = node === zoomed ? null : node;
      draw();
      node.box.focus();
    };
    chart.append((node.box = box));
  }

  // Returns the number of levels. Estimates can add up to more than their parent, and then share its width.
  function addBoxes(nodes, left, width, whole) {
    const scale = width / Math.max(whole, sum(nodes));
    let levels = 0;
    for (const node of [...nodes].sort((a, b) => sizeOf(b) - sizeOf(a))) {
      const own = sizeOf(node) * scale;
      if (!(own >= NARROWEST)) break;
      addBox(node, left, own, false);
      levels = Math.max(levels, node.depth + 1, addBoxes(node.children, left, own, sizeOf(node)));
      left += own;
    }
    return levels;
  }

  function draw() {
    chart.replaceChildren();
    const above = [];
    for (let node = zoomed?.parent; node?.row; node = node.parent) above.unshift(node);
    for (const node of above) addBox(node, 0, 1, true);
    chart.style.height = `${LEVEL_HEIGHT * addBoxes(zoomed ? [zoomed] : roots, 0, 1, 0)}px`;
  }

  measure.onchange = () => {
    zoomed = null;
    draw();
  };
  if (measure.value) draw();
}

if (document.getElementById("tree")) {
  const roots = nodesOf(document.querySelector("#tree tbody"));
  addFolding(roots);
  setUpIcicle(document.getElementById("icicle"), document.getElementById("icicle-measure"), roots);
}
