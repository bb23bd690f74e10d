// What the explorer says about a chosen gene, and about selected samples or genes.

const MAX_LISTED = 20;
const MAX_APART = 15;
const MAX_HEAT_GENES = 50;
const MAX_LINKED = 100;

const copyGenes = (genes) => copyButton("Copy genes", () => genes.map((gene) => nameOf("var", gene)).join("\n"));
const heading = (title, ...actions) => element("div", { className: "controls" }, element("h4", {}, title), element("span", { className: "actions" }, ...actions));

function panel(kind, title, close, actions, ...content) {
  const buttons = element("span", { className: "actions" }, ...actions, button("Clear", close));
  return element("div", { className: `panel ${kind}` }, element("div", { className: "controls" }, element("h3", { tabIndex: -1 }, title), buttons), ...content);
}

function facts(axis, row) {
  const known = [...data[axis].columns, ...(data[axis].annotations ?? [])].filter((column) => (column.values[row] ?? null) !== null);
  const fact = (column) => element("div", {}, element("dt", {}, column.title), element("dd", {}, cellText(valueOf(column, row))));
  return element("dl", {}, ...known.map(fact));
}

function nameList(axis, rows) {
  const rest = rows.length > MAX_LINKED ? ` and ${count(rows.length - MAX_LINKED)} more` : "";
  return element("p", { className: "names" }, ...rows.slice(0, MAX_LINKED).flatMap((row) => [", ", linkToRow(axis, row)]).slice(1), rest);
}

function geneList(entries, numberOf) {
  const list = element("ol", { className: "genes" }, ...entries.map((entry) => element("li", {}, linkToRow("var", entry.gene), element("small", {}, numberOf(entry)))));
  list.style.columnWidth = `${75 + 1.2 * Math.max(0, ...entries.map(({ gene }) => textWidth(nameOf("var", gene))))}px`;
  return list;
}

function heatMapPart(genes, classes, selected, width, about) {
  const [picture, note] = heatMap(genes, classes, selected, width);
  // It may shrink a little to fit, and beyond that it scrolls.
  picture.style.minWidth = `${0.8 * picture.getAttribute("width")}px`;
  return [heading("Heat map", button("Save as SVG", () => saveDrawing(picture, "heat map", about))), showingOverflow(element("div", { className: "wide" }, picture)), remark(note)];
}

function partners(gene) {
  if (whyFaint(gene)) return [remark(`${whyFaint(gene)}, which is too little to tell which genes move with it.`)];
  const similar = similarGenes(gene, MAX_LISTED);
  // The largest of that many correlations of noise, by Fisher's z.
  const chance = Math.tanh(Math.sqrt((2 * Math.log(N_EMBEDDED)) / Math.max(1, MEASURED.length - 3)));
  return [
    heading("Genes that move with it", copyGenes(similar.map((entry) => entry.gene))),
    geneList(similar, ({ score }) => score.toFixed(2)),
    remark(`By correlation, where 1 is perfect. Here chance alone can give about ${chance.toFixed(2)}. ${EMBEDDED}`),
  ];
}

// `set` changes the explorer's state.
function genePanel(gene, by, within, samples, width, set) {
  const [name, id] = [nameOf("var", gene), data.var.names[gene]];
  const title = name === id ? name : `${name} (${id})`;
  const close = () => set({ gene: null });
  if (gene >= N_EMBEDDED) {
    const flat = `It is in the table, but has ${data.expression.reads ? "no reads" : "the same value, or none,"} in the analysed samples.`;
    return panel("gene", title, close, [], element("p", {}, gene >= data.var.nVarying ? flat : `It is in the table, but its values are not in this page. ${EMBEDDED}`), facts("var", gene));
  }
  const second = within === by ? undefined : within;
  const [picture, note] = (by && !by.levels ? scatterPlot : stripPlot)(gene, by ?? ALL_SAMPLES, second, new Set(samples), width);
  const menu = (label, key, columns, current) => {
    const choices = [undefined, ...columns];
    const made = element("select", { name: key, onchange: () => set({ [key]: choices[made.selectedIndex] }) });
    fillMenu(made, choices, current, (column) => column?.title ?? "nothing");
    return element("label", {}, `${label} `, made);
  };
  const menus = [menu("By", "by", data.obs.columns, by), menu("and", "within", data.obs.columns.filter((column) => column.levels && column !== by), second)];
  const save = button("Save as SVG", () => saveDrawing(picture, name, by && `by ${by.title}`, second && `and ${second.title}`));
  return panel("gene", title, close, [save], element("div", { className: "controls screen" }, ...menus), picture, remark(note), facts("var", gene), ...partners(gene));
}

// The option that leaves samples out, as each language writes it. A name with a comma goes alone.
const EXCLUDE_OPTION = {
  "Command line": (names) => {
    const quoted = (text) => (/^[\w.,/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
    const alone = new Set(names.filter((name) => /,|^\s|\s$/.test(name)));
    return [names.filter((name) => !alone.has(name)).join(","), ...alone].filter(Boolean).map((text) => `--exclude ${quoted(text)}`).join(" ");
  },
  Python: (names) => `exclude=[${names.map((name) => JSON.stringify(name)).join(", ")}]`,
  R: (names) => `exclude = c(${names.map((name) => JSON.stringify(name)).join(", ")})`,
};
let language = data.isCommand ? "Command line" : "Python";

function excludePart(samples) {
  const names = [...new Set([...data.obs.excluded, ...samples.map((sample) => data.obs.names[sample])])];
  const option = () => EXCLUDE_OPTION[language](names);
  const code = element("code");
  const show = () => (code.textContent = option().replace(/^(.{2000}).+/s, "$1…"));
  const menu = element("select", { ariaLabel: "Language", onchange: () => (language = menu.value) && show() });
  fillMenu(menu, Object.keys(EXCLUDE_OPTION), language, String);
  show();
  const title = `To run again without ${samples.length > 1 ? "them" : "it"}`;
  return element("div", { className: "screen" }, heading(title, menu, copyButton("Copy option", option)), code, remark(data.obs.excluded.length ? "This includes the samples that this run excluded." : ""));
}

function apartPart(samples, group, classes, width, about) {
  const selected = new Set(samples);
  const nMeasured = MEASURED.filter((sample) => selected.has(sample)).length;
  if (!nMeasured) return [remark(IS_DRAW ? `The page has no values of this selection. ${EMBEDDED}` : "")];
  if (nMeasured === MEASURED.length) return [remark("No other samples are left to compare with.")];
  const tested = group && data.markers[group.column.name];
  const markers = tested?.[group.column.levels[group.level]];
  if (Array.isArray(markers)) {
    const list = geneList(markers.map((gene) => ({ gene })), () => "");
    return [heading("Its best markers", copyGenes(markers)), list, ...heatMapPart(markers, classes, selected, width, about)];
  }
  const lists = genesApart(samples, MAX_APART);
  const genes = lists.flat().map((entry) => entry.gene);
  if (!genes.length) return [remark("No gene in this page sets the selection apart.")];
  const difference = (entry) => `${entry.difference > 0 ? "+" : ""}${cellText(+entry.difference.toPrecision(2))}`;
  return [
    remark(tested ? "The analysis found no clear marker of this group." : ""),
    ...["Higher", "Lower"].flatMap((word, k) => (lists[k].length ? [heading(`${word} than in the rest`, copyGenes(lists[k].map((entry) => entry.gene))), geneList(lists[k], difference)] : [])),
    remark(`The clearest first, with the difference of the means${data.expression.isLog ? " on the log scale" : ""}. Any selection has such genes, so they prove nothing. ${EMBEDDED}`),
    ...heatMapPart(genes, classes, selected, width, about),
  ];
}

function selectionTitle(axis, { rows, group }) {
  if (group) return `${group.column.title}: ${group.column.levels[group.level]} (${counted(rows.length, NOUNS[axis])})`;
  return rows.length === 1 ? nameOf(axis, rows[0]) : counted(rows.length, NOUNS[axis]);
}

function samplesPanel(selection, classes, width, close) {
  const { rows, group } = selection;
  const title = selectionTitle("obs", selection);
  const copy = copyButton("Copy names", () => rows.map((row) => data.obs.names[row]).join("\n"));
  const shares = classes?.levels && classes !== group?.column ? groupsOf(classes, rows).sort(([, a], [, b]) => b.length - a.length) : [];
  const makeUp = shares.slice(0, 8).map(([level, own]) => `${levelText(classes, level)} (${count(own.length)})`).join(", ");
  const about =
    rows.length === 1
      ? [element("p", { className: "caveat" }, noteOn(rows[0])), facts("obs", rows[0])]
      : [nameList("obs", rows), remark(makeUp && `${classes.title}: ${makeUp}${shares.length > 8 ? ", …" : ""}`)];
  return panel("samples", title, close, [copy], ...about, excludePart(rows), ...apartPart(rows, group, classes, width, title));
}

function genesPanel(selection, classes, samples, width, close) {
  const { rows } = selection;
  const title = selectionTitle("var", selection);
  const shown = rows.filter((gene) => gene < N_EMBEDDED).slice(0, MAX_HEAT_GENES);
  const cut = shown.length < rows.length ? `The heat map has ${count(shown.length)} of them, and "Copy genes" takes all. ${EMBEDDED}` : "";
  return panel("gene-list", title, close, [copyGenes(rows)], nameList("var", rows), ...(shown.length ? heatMapPart(shown, classes, new Set(samples), width, title) : []), remark(cut));
}
