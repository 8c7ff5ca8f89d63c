// Sorting and folding. Text reaches the page only through textContent, so that it stays text.

const FIRST_ROWS = 32; // as in .held-back
const NAMESPACE = {{ common_namespace | tojson }};

// Without the common namespace. A region's name may begin with its mark.
const shortName = (name) => name.replace(new RegExp(`^(! )?${NAMESPACE}`), "$1");

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The text of a cell that names its row. The style sheet limits its width.
const labelOf = (text) => element("span", { className: "label" }, text);

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const valueOf = (cell) => (cell.dataset.value === undefined ? null : Number(cell.dataset.value));

// The rows as nodes, each with the rows that are indented below it. A flat table has only roots.
function nodesOf(body) {
  const path = [{ children: [] }];
  for (const row of body.rows) {
    const depth = Number(row.dataset.depth ?? 0);
    const node = { row, depth, parent: path[depth], children: [] };
    node.parent.children.push(node);
    path[depth + 1] = node;
  }
  return path[0].children;
}

const collator = new Intl.Collator("en", { numeric: true });

// Children stay below their parent. A row without a figure comes last either way, since it is not 0.
function sortBy(header) {
  const table = header.closest("table");
  const isText = header.classList.contains("text");
  const isAscending = header.ariaSort ? header.ariaSort === "descending" : isText;
  const sign = isAscending ? 1 : -1;
  const compare = (...nodes) => {
    const [a, b] = nodes.map((node) => node.row.cells[header.cellIndex]);
    if (isText) return sign * collator.compare(a.textContent, b.textContent);
    const [x, y] = [valueOf(a), valueOf(b)];
    return x === null || y === null ? (x === null) - (y === null) : sign * (x - y);
  };
  const inOrder = (nodes) => nodes.sort(compare).flatMap((node) => [node.row, ...inOrder(node.children)]);
  table.tBodies[0].append(...inOrder(nodesOf(table.tBodies[0])));
  for (const other of header.parentElement.cells) other.ariaSort = null;
  header.ariaSort = isAscending ? "ascending" : "descending";
}

function addFolding(nodes) {
  const show = (node, isShown) => {
    node.row.hidden = !isShown;
    for (const child of node.children) show(child, isShown && !node.isFolded);
  };
  for (const node of nodes.filter((each) => each.children.length)) {
    const ariaLabel = `Regions in ${node.row.cells[0].textContent}`;
    const button = element("button", { className: "fold", ariaExpanded: "true", ariaLabel });
    button.onclick = () => {
      node.isFolded = !node.isFolded;
      button.ariaExpanded = String(!node.isFolded);
      show(node, true);
    };
    node.row.cells[0].prepend(button);
    addFolding(node.children);
  }
}

// A long table would push the next view far down, and its layout would slow the page's opening.
function holdBack(container) {
  const count = container.querySelector("tbody").rows.length;
  if (count <= FIRST_ROWS) return;
  const button = element("button", { className: "more" });
  const toggle = () => {
    const isHeldBack = container.classList.toggle("held-back");
    button.textContent = isHeldBack ? `Show all ${count.toLocaleString("en")} rows` : `Show the first ${FIRST_ROWS}`;
    button.ariaExpanded = String(!isHeldBack);
    return isHeldBack;
  };
  button.onclick = () => {
    if (toggle()) button.scrollIntoView({ block: "nearest" });
  };
  toggle();
  container.after(button);
}

for (const table of document.querySelectorAll(".sortable")) holdBack(table.parentElement);

document.addEventListener("click", ({ target }) => {
  if (target.closest(".sortable th button")) sortBy(target.closest("th"));
});

// A time is rounded, so its exact value is a tooltip.
document.addEventListener("mouseover", ({ target }) => {
  if (target.matches("td[data-value]") && /\d [mµn]?s/.test(target.textContent)) {
    target.title = `${valueOf(target).toLocaleString("en")} ns`;
  }
});
