// The explorer's plots of expression: a gene by one or two factors, and a heat map.

const MAX_STRIPS = 60;
const MAX_HEAT_COLUMNS = 60;
const ALL_SAMPLES = { title: "", levels: ["All samples"], colors: [BLUE], values: Array(N_SAMPLES).fill(0) };

const levelText = (column, level) => column.levels[level] ?? "none";
const colorOf = (column, sample) => column.colors[column.values[sample]] ?? MISSING;
const geneTitle = (gene) => `${nameOf("var", gene)} expression${data.expression.isLog ? " (log scale)" : ""}`;
const between = ([low, high], from, to) => (value) => from + (high > low ? (value - low) / (high - low) : 0.5) * (to - from);

function sampleDot(sample, cx, cy, r, fill, selected) {
  const name = data.obs.names[sample];
  const edge = selected.has(sample) ? INK : sample in data.obs.notes && ALARM;
  return svg("circle", { cx, cy, r, fill, "fill-opacity": 0.8, "data-sample": name, ...(edge && { stroke: edge, "stroke-width": 1.5 }) }, svg("title", {}, name));
}

// A column's classes in lines from `top` on. Returns the parts, and where they end.
function classKey(column, samples, top, width) {
  let [x, y] = [4, top];
  const parts = groupsOf(column, samples).slice(0, MAX_STRIPS).flatMap(([level], k) => {
    const text = `${!k && column.title ? `${column.title}: ` : ""}${shortened(levelText(column, level))}`;
    if (x > 4 && x + textWidth(text) + 16 > width) [x, y] = [4, y + 17];
    const entry = [swatch({ shape: 0, fill: column.colors[level] ?? MISSING }, x + 6, y - 4), svg("text", { x: x + 15, y }, text)];
    x += textWidth(text) + 28;
    return entry;
  });
  return [parts, y + 8];
}

function bottomAxis(limits, toX, left, top, bottom, width, title) {
  const tick = (value) => [
    svg("path", { d: `M${toX(value)} ${top}V${bottom}`, stroke: "#e6e9ec" }),
    svg("text", { x: toX(value), y: bottom + 14, "text-anchor": "middle", fill: MUTED }, cellText(value)),
  ];
  return [...d3.ticks(...limits, 5).flatMap(tick), svg("text", { x: Math.min((left + width) / 2, width - textWidth(title) / 2 - 4), y: bottom + 32, "text-anchor": "middle" }, title)];
}

// A row for each class or pair of classes, with a point for each sample and a bar at the median.
function stripPlot(gene, first, second, selected, width) {
  const values = valuesOf(gene);
  const samples = MEASURED.filter((sample) => values[sample] !== null);
  const all = groupsOf(first, samples).flatMap(([level, own], block) =>
    groupsOf(second ?? first, own).map(([inner, rows]) => ({
      rows,
      block,
      label: [levelText(first, level), ...(second ? [levelText(second, inner)] : [])].map((text) => shortened(text, second ? 16 : 24)).join(", "),
    })),
  );
  const strips = all.slice(0, MAX_STRIPS);
  const heading = shortened([first, second].filter(Boolean).map((column) => column.title).join(", "));
  const left = 14 + Math.max(0, ...strips.map(({ label }) => textWidth(label)));
  const step = strips.length > 8 ? 17 : 32;
  const bottom = 22 + step * strips.length;
  const limits = d3.extent(values);
  const toX = between(limits, left + 8, width - 20);
  const picture = drawing(width, bottom + 38, `${nameOf("var", gene)} in each group`);
  strips.forEach(({ block }, k) => second && block % 2 && picture.append(svg("rect", { y: 22 + step * k, width, height: step, fill: "#f5f7f8" })));
  picture.append(svg("text", { x: 4, y: 13, "font-weight": "bold" }, heading), ...bottomAxis(limits, toX, left, 18, bottom, width, geneTitle(gene)));
  strips.forEach(({ rows, label }, k) => {
    const y = 22 + step * (k + 0.5);
    const dot = (sample, i) => sampleDot(sample, toX(values[sample]), y + (((i * 0.618 + 0.5) % 1) - 0.5) * step * 0.55, rows.length > 15 ? 2.5 : 4, colorOf(second ?? first, sample), selected);
    picture.append(
      svg("text", { class: "level", x: left - 8, y: y + 4, "text-anchor": "end" }, label),
      svg("g", { class: "strip" }, ...rows.map(dot)),
      svg("path", { d: `M${toX(d3.median(rows, (sample) => values[sample]))} ${y - 0.4 * step}v${0.8 * step}`, stroke: INK, "stroke-width": 1.5, "pointer-events": "none" }),
    );
  });
  return [picture, `Points are samples, and bars are medians.${all.length > MAX_STRIPS ? ` The first ${MAX_STRIPS} of ${count(all.length)} groups are shown.` : ""}`];
}

// A gene against a quantity, such as a dose or an age.
function scatterPlot(gene, quantity, classes, selected, width) {
  const values = valuesOf(gene);
  const samples = MEASURED.filter((sample) => values[sample] !== null && quantity.values[sample] !== null);
  const [xLimits, yLimits] = [quantity.values, values].map((each) => d3.extent(samples, (sample) => each[sample]));
  const [left, bottom] = [52, 230];
  const [toX, toY] = [between(xLimits, left + 10, width - 30), between(yLimits, bottom - 10, 14)];
  const [key, height] = classes ? classKey(classes, samples, bottom + 52, width) : [[], bottom + 38];
  const picture = drawing(width, height, `${nameOf("var", gene)} against ${quantity.title}`);
  const dot = (sample) => sampleDot(sample, toX(quantity.values[sample]), toY(values[sample]), samples.length > 100 ? 2.5 : 4, colorOf(classes ?? ALL_SAMPLES, sample), selected);
  picture.append(
    ...bottomAxis(xLimits, toX, left, 6, bottom, width, quantity.title),
    ...d3.ticks(...yLimits, 5).map((y) => svg("text", { x: left - 5, y: toY(y) + 4, "text-anchor": "end", fill: MUTED }, cellText(y))),
    svg("text", { transform: `translate(13 ${bottom / 2}) rotate(-90)`, "text-anchor": "middle" }, geneTitle(gene)),
    svg("g", { class: "scatter" }, ...samples.map(dot)),
    ...key,
  );
  return [picture, "Points are samples."];
}

// The heat map's columns: samples where they are few enough to name, and otherwise means of classes.
function heatColumns(samples, classes, most, isSelected) {
  const groups = groupsOf(classes, samples);
  if (samples.length <= most) return groups.flatMap(([, own]) => own.map((sample) => ({ isSelected, samples: [sample], name: data.obs.names[sample] })));
  return groups.map(([level, own]) => ({ isSelected, samples: own, mean: `${shortened(levelText(classes, level), 18)} (${count(own.length)})` }));
}

// Genes x samples, in standard deviations from each gene's mean, with the selected samples first.
function heatMap(genes, column, selected, width) {
  const classes = column?.levels?.length <= MAX_HEAT_COLUMNS ? column : ALL_SAMPLES;
  const [inside, outside] = [true, false].map((wanted) => MEASURED.filter((sample) => selected.has(sample) === wanted));
  const first = heatColumns(inside, classes, MAX_HEAT_COLUMNS, true);
  const columns = [...first, ...heatColumns(outside, classes, MAX_HEAT_COLUMNS - first.length, false)];
  const labels = genes.map((gene) => shortened(nameOf("var", gene), 22));
  const left = 8 + Math.max(...labels.map((label) => textWidth(label)));
  const cell = Math.max(11, Math.min(26, (width - left - 12) / columns.length));
  const xOf = (k) => left + k * cell + (first.length && k >= first.length ? 6 : 0);
  const right = Math.max(xOf(columns.length) + 4, left + 170);
  const textOf = ({ name, mean }) => mean ?? shortened(name, 24);
  const top = 24 + Math.max(...columns.map((each) => textWidth(textOf(each), "bold")));
  const parts = columns.flatMap((each, k) => [
    svg("text", { class: "column", transform: `translate(${xOf(k) + cell / 2 + 4} ${top - 18}) rotate(-90)`, "font-size": 11, "font-weight": each.isSelected ? "bold" : "normal", ...(each.name && { "data-sample": each.name }) }, textOf(each)),
    svg("rect", { x: xOf(k), y: top - 14, width: cell + 0.3, height: 10, fill: colorOf(classes, each.samples[0]) }),
  ]);
  genes.forEach((gene, row) => {
    const values = valuesOf(gene);
    const [middle, spread] = [d3.mean, d3.deviation].map((sum) => sum(MEASURED, (sample) => values[sample]));
    parts.push(svg("text", { x: left - 5, y: top + 14 * row + 11, "text-anchor": "end", "data-gene": data.var.names[gene] }, labels[row]));
    columns.forEach(({ samples }, k) => {
      const z = (d3.mean(samples, (sample) => values[sample]) - middle) / (spread || 1);
      parts.push(svg("rect", { x: xOf(k), y: top + 14 * row, width: cell + 0.3, height: 14.3, fill: Number.isNaN(z) ? MISSING : BLUE_TO_RED(0.5 + z / 5) }));
    });
  });
  const bottom = top + 14 * genes.length;
  const [key, height] = classKey(classes, MEASURED, bottom + 70, Math.max(right, width));
  const picture = drawing(Math.max(right, width), height, "Heat map of the genes in each sample");
  picture.append(...parts, ...key, colorBar(BLUE_TO_RED, -2.5, 2.5, "SD from the gene's mean", left, bottom + 4));
  const notes = [
    first.length && "The selected samples come first, in bold.",
    columns.some(({ mean }) => mean) && "A column with a number in brackets is the mean of so many samples.",
    genes.some((gene) => codesOf(gene).includes(NO_VALUE)) && "Grey values are missing.",
  ];
  return [picture, notes.filter(Boolean).join(" ")];
}
