// An icicle chart that zooms: the regions' call tree, and the flame graph.

const NARROWEST = 0.002; // of the chart's width
const NARROWEST_LABELLED = 28; // pixels
const LEVELS_ABOVE_ZOOM = 3; // that stay in sight, if the chart scrolls

// A node has its `depth`, its `children` and, below the roots, its `parent`. `boxOf` makes its button.
class Icicle {
  zoomed = null;
  boxes = new Map(); // from each node that is drawn to its button
  #nodes = new WeakMap(); // from a button back to its node
  #levels = []; // the nodes that are drawn at each depth, from the left

  constructor(chart, { roots, sizeOf, boxOf, onDraw = () => {} }) {
    Object.assign(this, { chart, roots, sizeOf, boxOf, onDraw });
    chart.addEventListener("click", ({ target }) => {
      const node = this.nodeAt(target);
      if (!node) return;
      this.zoom(node === this.zoomed ? null : node);
      this.#focus(node);
    });
    chart.addEventListener("keydown", (event) => this.#onKey(event));
    // Thousands of boxes are one stop for Tab: the one that last had the focus.
    chart.addEventListener("focusin", ({ target }) => {
      if (!this.nodeAt(target)) return;
      for (const box of chart.querySelectorAll("[tabindex='0']")) box.tabIndex = -1;
      target.tabIndex = 0;
    });
    new ResizeObserver(() => this.#fitLabels()).observe(chart);
  }

  nodeAt(target) {
    return this.#nodes.get(target.closest("button"));
  }

  zoom(node) {
    this.zoomed = this.roots.length === 1 && node === this.roots[0] ? null : node;
    this.draw();
    const levelHeight = this.chart.firstElementChild?.offsetHeight ?? 0;
    this.chart.scrollTop = levelHeight * ((node?.depth ?? 0) - LEVELS_ABOVE_ZOOM);
  }

  draw() {
    this.boxes.clear();
    this.#levels = [];
    if (this.zoomed && !this.sizeOf(this.zoomed)) this.zoomed = null;
    for (let node = this.zoomed; node?.depth; node = node.parent) {
      this.#addBox(node.parent, 0, 1).classList.add("above");
    }
    this.#addBoxes(this.zoomed ? [this.zoomed] : this.roots, 0, 1, 0);
    this.#fitLabels();
    const rowOf = (level) => element("div", {}, ...level.map((node) => this.boxes.get(node)));
    this.chart.replaceChildren(...this.#levels.map(rowOf));
    if (this.boxes.size) this.boxes.get(this.zoomed ?? this.#levels[0][0]).tabIndex = 0;
    this.onDraw();
  }

  #addBox(node, left, width) {
    const box = Object.assign(this.boxOf(node), { tabIndex: -1 });
    Object.assign(box.style, { left: `${100 * left}%`, width: `${100 * width}%` });
    this.boxes.set(node, box);
    this.#nodes.set(box, node);
    (this.#levels[node.depth] ??= []).push(node);
    return box;
  }

  // Estimates can add up to more than their parent, and then share its width.
  #addBoxes(nodes, left, width, whole) {
    const scale = width / Math.max(whole, nodes.reduce((sum, node) => sum + this.sizeOf(node), 0));
    for (const node of [...nodes].sort((a, b) => this.sizeOf(b) - this.sizeOf(a))) {
      const own = this.sizeOf(node) * scale;
      if (!(own >= NARROWEST)) break;
      this.#addBox(node, left, own);
      this.#addBoxes(node.children, left, own, this.sizeOf(node));
      left += own;
    }
  }

  #fitLabels() {
    const leastPercent = (100 * NARROWEST_LABELLED) / this.chart.clientWidth;
    for (const box of this.boxes.values()) box.classList.toggle("narrow", parseFloat(box.style.width) < leastPercent);
  }

  // After zooming out, a node may be too narrow to draw. Its nearest caller that is drawn takes the focus.
  #focus(node) {
    while (node && !this.boxes.has(node)) node = node.parent;
    this.boxes.get(node)?.focus();
  }

  #onKey(event) {
    const node = this.nodeAt(event.target);
    if (!node || event.altKey || event.ctrlKey || event.metaKey) return;
    const level = this.#levels[node.depth];
    const next = {
      ArrowUp: node.parent,
      ArrowDown: this.#levels[node.depth + 1]?.find((below) => below.parent === node),
      ArrowLeft: level[level.indexOf(node) - 1],
      ArrowRight: level[level.indexOf(node) + 1],
      Escape: node,
    };
    if (!(event.key in next)) return;
    event.preventDefault();
    if (event.key === "Escape") this.zoom(null);
    this.#focus(next[event.key]);
  }
}
