// Starts the page.

const explorer = new Explorer(document.getElementById("explorer"));

const tables = [...document.querySelectorAll("[data-table]")].map((root) => {
  const axis = { samples: "obs", genes: "var" }[root.dataset.table];
  const select = (rows) => {
    explorer.select(axis, rows.toSorted((a, b) => a - b));
    explorer.bringIntoSight();
  };
  return axis ? new TableView(root, itemColumns(axis), select) : new TableView(root, data.tables[root.dataset.table]);
});
document.querySelector("[data-table=genes] .caption").textContent = EMBEDDED;

for (const control of document.querySelectorAll("[data-copy]")) {
  control.onclick = () => copyText(control, document.getElementById(control.dataset.copy).innerText);
}

const enlarged = document.querySelector("dialog");
enlarged.onclick = () => enlarged.close();
for (const figure of document.querySelectorAll("figure")) {
  const image = figure.querySelector("img");
  figure.querySelector("a[download]").download = `${fileName(figure.dataset.figure)}.pdf`;
  image.onclick = figure.querySelector("button").onclick = () => {
    enlarged.querySelector("div").replaceChildren(element("img", { src: image.src, alt: image.alt, width: (STACKED.matches ? 1 : 1.5) * image.getAttribute("width") }));
    enlarged.showModal();
  };
}

document.querySelectorAll("nav, .scroll, pre").forEach(showingOverflow);

function unfoldTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}
addEventListener("hashchange", unfoldTarget);
unfoldTarget();

let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll("details:not([open])")];
  unfolded.forEach((details) => (details.open = true));
  tables.forEach((table) => table.layOutForPrint());
});
addEventListener("afterprint", () => unfolded.forEach((details) => (details.open = false)));
