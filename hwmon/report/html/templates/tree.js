// The regions' call tree as an icicle chart, drawn from the rows of its table.

function setUpTree(chart, measure, roots) {
  const cellOf = (node) => node.row.cells[measure.value];
  const sizeOf = (node) => Math.max(valueOf(cellOf(node)) ?? 0, 0);

  function boxOf(node) {
    const name = node.row.cells[0].textContent;
    const figure = cellOf(node).textContent;
    const box = element("button", { title: `${name}: ${figure}` }, element("b", {}, shortName(name)), element("span", {}, ` ${figure}`));
    if (measure.selectedOptions[0].hasAttribute("data-by-cause")) {
      const pieces = [...node.row.querySelectorAll(".cause-bar i")];
      colourByCause(box, pieces.map(({ className, style }) => [className.replace("cause-", ""), parseFloat(style.width)]));
      return box;
    }
    const hue = [...name].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 997, 0) % 90;
    box.style.setProperty("--hue", 170 + hue);
    return box;
  }

  const icicle = new Icicle(chart, { roots, sizeOf, boxOf });
  measure.onchange = () => icicle.zoom(null);
  if (measure.value) icicle.draw();
}

if (document.getElementById("tree")) {
  const roots = nodesOf(document.querySelector("#tree tbody"));
  addFolding(roots);
  setUpTree(document.getElementById("icicle"), document.getElementById("icicle-measure"), roots);
}
