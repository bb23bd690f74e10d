// Tables that sort, filter by column, and download what they show.

const FIRST_ROWS = 50;
const MORE_ROWS = 1000;
const LONG_TEXT = 45;
const PRINTED_WIDTH = 130;
const MAX_CLASSES = 200;
const MIN_OF_GROUP = 5;
const byText = new Intl.Collator("en", { numeric: true }).compare;

// Reads limits, such as ">2 <=5", which must all be met, or numbers, such as "1, 10", of which one must.
function numberFilter(text) {
  const terms = [...text.replace(/,(?=\d{3})/g, "").matchAll(/([<>]?)(=?)\s*(-?\d*\.?\d+(?:e[-+]?\d+)?)/gi)];
  const [limits, numbers] = [true, false].map((isLimit) => terms.filter(([, sign]) => Boolean(sign) === isLimit));
  const meets = (value, [, sign, equal, bound]) => (value === +bound ? Boolean(equal) : value < +bound === (sign === "<"));
  const equals = (value, [, , , number]) => value === +number || cellText(value) === number;
  // A sign alone is the start of a limit, and keeps all for now.
  if (!terms.length) return () => /^[<>=\s.-]+$/.test(text);
  return (value) => value !== null && limits.every((limit) => meets(value, limit)) && (!numbers.length || numbers.some((number) => equals(value, number)));
}

// Whole values are matched as such, so that "s1" does not keep "s10". Other text may be part of one.
function textFilter(text, { values, isList }) {
  const parts = (value) => (isList ? cellText(value).toLowerCase().split(", ") : [cellText(value).toLowerCase()]);
  const wanted = new Set([text, ...text.split(",")].map((each) => each.trim().toLowerCase()).filter(Boolean));
  const isWanted = (value) => parts(value).some((part) => wanted.has(part));
  return values.some(isWanted) ? isWanted : (value) => cellText(value).toLowerCase().includes(text.toLowerCase());
}

// The values of a column of classes, which are chosen from a menu.
function classesOf({ values, links, isNumber, isClasses }) {
  if (isNumber || links) return null;
  const distinct = [...new Set(values)];
  const isFew = distinct.length <= MAX_CLASSES && (isClasses || distinct.length < values.length);
  if (!isFew || distinct.some((value) => value?.length > 2 * LONG_TEXT)) return null;
  return distinct.sort((a, b) => (a === null) - (b === null) || byText(cellText(a), cellText(b)));
}

// An apostrophe keeps a spreadsheet from running text as a formula.
function fileCell(value) {
  if (typeof value !== "string") return typeof value === "boolean" ? cellText(value) : (value ?? "");
  const safe = /^\s*[=+\-@]/.test(value) && Number.isNaN(+value) ? `'${value}` : value;
  return /["\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

class TableView {
  // `select`, if given, takes the rows that pass the filters.
  constructor(root, columns, select) {
    this.root = root;
    this.columns = columns.map((column) => ({ ...column, isNumber: column.values.some((value) => typeof value === "number") }));
    this.columns.forEach((column) => (column.classes = classesOf(column)));
    this.order = range(columns[0]?.values.length ?? 0);
    this.limit = FIRST_ROWS;
    this.headings = this.columns.map(({ title, isNumber }, k) =>
      element("th", { scope: "col", className: isNumber ? "number" : "" }, button(title, () => this.sortBy(k))),
    );
    this.filters = this.columns.map(({ title, isNumber, classes }) => {
      const common = { ariaLabel: `Filter ${title}`, oninput: () => this.draw() };
      if (classes) return element("select", common, new Option("All"), ...classes.map((value) => new Option(cellText(value) || "(empty)")));
      return element("input", { ...common, type: "search", autocomplete: "off", size: 1, placeholder: isNumber ? "> or <" : "Filter" });
    });
    const filters = element("tr", { className: "filters", hidden: this.order.length < 6 }, ...this.filters.map((input) => element("td", {}, input)));
    root.querySelector("thead").append(element("tr", {}, ...this.headings), filters);
    const genes = this.columns.findLast((column) => column.links === "var" && column.values.every(Boolean));
    root.querySelector(".actions").append(
      select ? button("Select in the explorer", () => select(this.kept)) : "",
      genes ? copyButton("Copy genes", () => [...new Set(this.kept.flatMap((row) => this.namesIn(genes, row)))].join("\n")) : "",
      button("Download", () => saveFile(`${fileName(root.dataset.table, ...this.filterWords())}.tsv`, this.file(), "text/tab-separated-values")),
    );
    this.more = button("Show more", () => {
      this.limit += MORE_ROWS;
      this.draw();
      if (this.more.hidden) root.querySelector(".scroll").focus({ preventScroll: true });
    });
    root.querySelector(".more").append(this.more);
    this.draw();
  }

  namesIn(column, row) {
    return column.isList ? column.values[row].split(", ") : [column.values[row]];
  }

  sortBy(k) {
    const sign = this.headings[k].getAttribute("aria-sort") === "ascending" ? -1 : 1;
    this.headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    this.headings[k].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const { values } = this.columns[k];
    const compare = (a, b) => (typeof a === "string" ? byText(a, b) : a - b);
    // Empty cells go last in both directions.
    this.order.sort((a, b) => (values[a] === null) - (values[b] === null) || sign * compare(values[a], values[b]));
    this.draw();
  }

  file() {
    const lines = [this.columns.map((column) => column.title), ...this.kept.map((row) => this.columns.map((column) => column.values[row]))];
    return lines.map((cells) => `${cells.map(fileCell).join("\t")}\n`).join("");
  }

  rows(columns) {
    const cell = (column, row) => {
      const value = column.values[row];
      const className = value?.length > LONG_TEXT ? "long" : column.isNumber ? "number" : "";
      if (!column.links || !value) return element("td", { className }, cellText(value));
      const links = this.namesIn(column, row).flatMap((name) => [", ", linkTo(column.links, name)]);
      return element("td", { className }, ...links.slice(1));
    };
    return this.shown.map((row) => element("tr", {}, ...columns.map((column) => cell(column, row))));
  }

  // The columns that are filtered, each with its filter's text and test.
  activeFilters() {
    return this.columns.flatMap((column, k) => {
      const { value, selectedIndex } = this.filters[k];
      const text = value.trim();
      if (column.classes) return selectedIndex > 0 ? [{ column, text, passes: (each) => each === column.classes[selectedIndex - 1] }] : [];
      return text ? [{ column, text, passes: column.isNumber ? numberFilter(text) : textFilter(text, column) }] : [];
    });
  }

  filterWords() {
    return this.activeFilters().slice(0, 3).map(({ column, text }) => `${column.title} ${text.replace(">", "over ").replace("<", "under ")}`);
  }

  // A table that lists one group after another shows the top of each, and not the first one alone.
  firstRows() {
    const { kept, limit } = this;
    if (kept.length <= limit) return [kept, ""];
    const { values, classes, title } = this.columns[0];
    const groups = classes ? [...d3.group(kept, (row) => values[row]).values()] : [];
    if (groups.length < 2 || groups.flat().some((row, i) => row !== kept[i])) return [kept.slice(0, limit), `The first ${count(limit)} of `];
    const each = Math.max(MIN_OF_GROUP, Math.floor(limit / groups.length));
    const rows = groups.flatMap((group) => group.slice(0, each));
    return [rows, rows.length < kept.length ? `The first ${count(each)} of each ${title.toLowerCase()}, of ` : ""];
  }

  draw() {
    const filters = this.activeFilters();
    this.kept = this.order.filter((row) => filters.every(({ column, passes }) => passes(column.values[row])));
    const [shown, which] = this.firstRows();
    this.shown = shown;
    this.root.querySelector("tbody").replaceChildren(...this.rows(this.columns));
    const filtered = filters.map(({ column, text }) => `${column.title}: ${text}`).join("; ");
    this.root.querySelector(".status").textContent = `${which}${counted(this.kept.length, "row")}${filtered && `, filtered from ${count(this.order.length)} (${filtered})`}`;
    this.more.hidden = !which;
  }

  // Paper cannot scroll, so the columns are dealt out over as many tables as they need.
  layOutForPrint() {
    const widthOf = ({ title, values }) => 3 + Math.min(LONG_TEXT, this.shown.reduce((most, row) => Math.max(most, cellText(values[row]).length), Math.min(12, title.length)));
    // Each table repeats the columns that tell the rows apart.
    const isUnique = new Set(this.shown.map((row) => this.columns[0].values[row])).size === this.shown.length;
    const keys = this.columns.slice(0, isUnique ? 1 : 2);
    const blocks = [[...keys]];
    for (const column of this.columns.slice(keys.length)) {
      const width = [...blocks.at(-1), column].reduce((sum, each) => sum + widthOf(each), 0);
      if (width > PRINTED_WIDTH && blocks.at(-1).length > keys.length) blocks.push([...keys]);
      blocks.at(-1).push(column);
    }
    const heading = ({ title, isNumber }) => element("th", { className: isNumber ? "number" : "" }, title);
    const tables = blocks.map((columns) => element("table", {}, element("thead", {}, element("tr", {}, ...columns.map(heading))), element("tbody", {}, ...this.rows(columns))));
    this.root.querySelector(".printed")?.remove();
    this.root.append(element("div", { className: "printed" }, ...tables));
  }
}

function itemColumns(axis) {
  const { names, symbols, columns, notes, annotations } = data[axis];
  const rows = range(names.length);
  return [
    { title: axis === "obs" ? "Sample" : "Gene", values: names, links: axis },
    { title: "Symbol", values: symbols ?? [], links: axis },
    { title: "Note", values: notes ? rows.map((row) => noteOn(row) || null) : [] },
    ...columns.map((column) => ({ title: column.title, isClasses: "levels" in column, values: rows.map((row) => valueOf(column, row)) })),
    { title: "Reads", values: axis === "var" && !IS_DRAW && data.expression.reads ? rows.map((row) => data.expression.reads[row] ?? null) : [] },
    ...(axis === "var" ? ["low", "high"] : []).map((end) => ({ title: end === "low" ? "Lowest value" : "Highest value", values: rows.map((row) => data.expression[end][row] ?? null) })),
    ...(annotations ?? []).map(({ title, values }) => ({ title, values: rows.map((row) => values[row] ?? null) })),
  ].filter(({ values }) => values.some((value) => value !== null));
}
