for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => {
    const table = heading.closest("table"), body = table.tBodies[0], rows = [...body.rows];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    const cell = row => row.cells[heading.cellIndex];
    const byText = (a, b) => sign * cell(a).textContent.localeCompare(cell(b).textContent, undefined, { numeric: true });
    const byValue = (a, b) => {
      const x = parseFloat(cell(a).dataset.value), y = parseFloat(cell(b).dataset.value);
      return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y);  // n/a goes last either way
    };
    const numbers = !heading.classList.contains("text") || rows.every(row => "value" in cell(row).dataset);
    body.append(...rows.sort(numbers ? byValue : byText));
    for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
  });
}

// The viewer steps through the pictures beside the one that was opened, so that an edit can be flipped with its source.
const viewer = document.getElementById("viewer");
let shown;
function show(button) {
  shown = button;
  const frame = viewer.querySelector(".frame");
  frame.style.cssText = button.style.cssText;
  frame.replaceChildren(...button.cloneNode(true).children);
  viewer.querySelector("output").value = button.querySelector("img").alt;
  if (!viewer.open) viewer.showModal();
}
function step(by) {
  const all = [...shown.closest(".pictures, .examples").querySelectorAll("button.frame")];
  show(all.at((all.indexOf(shown) + by) % all.length));
}
for (const button of document.querySelectorAll("button.frame")) button.addEventListener("click", () => show(button));
for (const button of viewer.querySelectorAll("[data-step]")) button.addEventListener("click", () => step(+button.dataset.step));
viewer.addEventListener("click", event => event.target === viewer && viewer.close());

// For browsers that cannot open a closed section by style alone.
let closed = [];
addEventListener("beforeprint", () => {
  closed = [...document.querySelectorAll("details:not([open])")];
  for (const section of closed) section.open = true;
});
addEventListener("afterprint", () => closed.forEach(section => (section.open = false)));
