// Draws one map as SVG, which prints and saves as it looks. Many points go on a canvas behind it.

const MAX_SEPARATE_POINTS = 3000;
const MAX_MOVING_POINTS = 500;
const N_SHADES = 64;
const FADED = 0.22;
const MAX_NAMES = 150;
const MAX_NAMED_MARKS = 30;
const NAMED_GROUPS = [7, 45];
const CELL = 3;

const polygon = (corners, turn, radius = () => 1) =>
  range(corners).map((k) => [Math.sin, (a) => -Math.cos(a)].map((f) => radius(k) * f((2 * Math.PI * (k + turn)) / corners)));
const SHAPES = [
  null,
  polygon(3, 0, () => 1.4),
  polygon(4, 0.5, () => 1.25),
  polygon(4, 0, () => 1.35),
  polygon(3, 0.5, () => 1.4),
  polygon(10, 0, (k) => (k % 2 ? 0.7 : 1.55)),
  polygon(8, 0, (k) => (k % 2 ? 0.6 : 1.6)),
  polygon(8, 1, (k) => (k % 2 ? 0.6 : 1.6)),
  polygon(4, 0, (k) => (k % 2 ? 1.6 : 0.7)),
];
// The last shape is for items without a value.
const MAX_SHAPES = SHAPES.length - 1;

function shapePath(shape, x, y, r) {
  const at = (a, b) => `${a.toFixed(1)} ${b.toFixed(1)}`;
  if (!shape) return `M${at(x - r, y)}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0z`;
  return `M${SHAPES[shape].map(([a, b]) => at(x + r * a, y + r * b)).join("L")}z`;
}

// A pale colour, darkened enough to read as text.
function legible(color) {
  const [r, g, b] = [1, 3, 5].map((at) => parseInt(color.slice(at, at + 2), 16));
  const factor = Math.min(1, 125 / (0.3 * r + 0.59 * g + 0.11 * b));
  return `rgb(${[r, g, b].map((channel) => Math.round(channel * factor))})`;
}

// Remembers what is covered, and finds the nearest free place for a name.
class Room {
  constructor(left, width, height) {
    Object.assign(this, { left, width, height, columns: Math.ceil(width / CELL) + 1 });
    this.taken = new Uint8Array(this.columns * (Math.ceil(height / CELL) + 1));
  }

  *cells(x, y, width, height) {
    for (let row = Math.max(0, Math.floor(y / CELL)); row <= Math.min(y + height, this.height) / CELL; row++) {
      for (let column = Math.max(0, Math.floor(x / CELL)); column <= Math.min(x + width, this.width) / CELL; column++) yield row * this.columns + column;
    }
  }

  take(x, y, width, height, kind = 1) {
    for (const cell of this.cells(x, y, width, height)) this.taken[cell] |= kind;
  }

  // A name that must be seen may cover points, where nothing near is free, but never another name.
  place(x, y, width, gaps, must) {
    for (const avoided of must ? [3, 2] : [3]) {
      for (const gap of gaps) {
        for (const turn of [0, 6, 9, 3, 11, 1, 7, 5, 10, 2, 8, 4]) {
          const [dx, dy] = [Math.cos((turn * Math.PI) / 6), Math.sin((turn * Math.PI) / 6)];
          const box = [x + gap * dx - (width / 2) * (1 - Math.sign(Math.round(3 * dx))), y + (gap + 6) * dy - 6, width, 12];
          if (box[0] < this.left || box[1] < 0 || box[0] + width > this.width || box[1] + 12 > this.height) continue;
          let free = true;
          for (const cell of this.cells(...box)) if (!(free = !(this.taken[cell] & avoided))) break;
          if (!free) continue;
          this.take(...box, 2);
          return { x: box[0], y: box[1] + 10, end: [x + gap * dx, y + gap * dy], gap };
        }
      }
    }
  }
}

// The middle of the patch where a group most outnumbers the others, so that its name points there.
function homes(points, column) {
  const found = new Map();
  for (const patch of d3.group(points, ({ x, y }) => Math.floor(x / 30) * 1000 + Math.floor(y / 30)).values()) {
    for (const [level, own] of d3.group(patch, ({ row }) => column.values[row])) {
      const score = own.length ** 3 / patch.length ** 2;
      if (level === null || score <= (found.get(level)?.score ?? 0)) continue;
      const [x, y] = [d3.mean(own, (point) => point.x), d3.mean(own, (point) => point.y)];
      found.set(level, { ...d3.least(own, (point) => Math.hypot(point.x - x, point.y - y)), score });
    }
  }
  return found;
}

// Each row's place in a palette, and the order of drawing: the selected and high values go on top.
const painted = remembered((map, color, selected) => {
  const shades = new Uint32Array(data[map.axis].names.length);
  const palette = !color ? [BLUE] : [MISSING, ...(color.colors ?? range(N_SHADES).map((k) => VIRIDIS(k / (N_SHADES - 1))))];
  const isQuantity = color && !color.levels;
  const [low, high] = isQuantity ? d3.extent(color.values) : [];
  color?.values.forEach((value, row) => {
    if (value !== null) shades[row] = 1 + (isQuantity ? Math.round(((N_SHADES - 1) * (value - low)) / (high - low || 1)) : value);
  });
  const isSelected = new Uint8Array(shades.length);
  for (const row of selected) isSelected[row] = 1;
  // A gene's pattern must stay readable outside the selection.
  const fades = color?.gene === undefined && selected.length > 1 && map.rows.some((row) => isSelected[row]);
  const layers = range(2 * N_SHADES + 2).map(() => []);
  for (const row of map.rows) layers[(fades ? isSelected[row] * (N_SHADES + 1) : 0) + (isQuantity ? shades[row] : Math.min(1, shades[row]))].push(row);
  const isSparse = IS_DRAW && color?.gene !== undefined;
  return { shades, palette, isSelected, fades, isSparse, order: Uint32Array.from([].concat(...layers)) };
});

// Sets pixels directly, which is many times faster than a canvas's own circles.
function raster(rows, xs, ys, r, { shades, palette, isSelected, fades, isSparse }, width, height, density) {
  const canvas = element("canvas", { width: Math.round(width * density), height: Math.round(height * density) });
  const image = new ImageData(canvas.width, canvas.height);
  const pixels = new Uint32Array(image.data.buffer);
  const packed = (whiteness) =>
    new Uint32Array(Uint8Array.from(palette.flatMap((color) => [...d3.interpolateRgb(color, "white")(whiteness).match(/\d+/g), 255])).buffer);
  const [full, pale] = [packed(0), packed(fades ? 1 - FADED : 0)];
  const stride = canvas.width;
  const discOf = (radius) => {
    const steps = range(-Math.ceil(radius), Math.ceil(radius) + 1);
    return Int32Array.from(steps.flatMap((dy) => steps.filter((dx) => Math.hypot(dx, dy) <= radius).map((dx) => dy * stride + dx)));
  };
  // The few samples that have a gene's value would be lost among the others.
  const [plain, valued] = [r, isSparse ? Math.max(r, 2.6) : r].map((radius) => discOf(radius * density));
  for (let i = 0; i < rows.length; i++) {
    const row = rows[i];
    const middle = Math.round(ys[row] * density) * stride + Math.round(xs[row] * density);
    const color = (isSelected[row] ? full : pale)[shades[row]];
    const disc = shades[row] ? valued : plain;
    for (let k = 0; k < disc.length; k++) pixels[middle + disc[k]] = color;
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// Outlines of groups that lie mixed on a map would only be a tangle.
const isOutlined = remembered((map) => {
  const [x, y] = dimensionsOf(map);
  const area = d3.sum(map.outlines, (rows) => Math.abs(d3.polygonArea(rows.map((row) => [x.values[row], y.values[row]]))));
  return map.outlines.length > 0 && area < 0.6 * x.span * y.span;
});

// `view` has the map with its two components, its size and zoom, the columns for colour and shape,
// the `selected` rows, and the `found` ones. While it `isMoving`, the costly parts are left out.
function drawMap(view) {
  const { map, components, width, height, zoom, color, shape, selected, found, showNames, isMoving } = view;
  const [left, bottom] = map.axes.length ? [48, height - 38] : [0, height];
  const [across, up] = components.map((k) => dimensionsOf(map)[k]);
  const unit = zoom.k * Math.min((width - left - 70) / across.span, (bottom - 70) / up.span);
  const [x0, y0] = zoom.apply([(width + left) / 2, bottom / 2]);
  const toX = (x) => x0 + (x - across.middle) * unit;
  const toY = (y) => y0 - (y - up.middle) * unit;
  const paint = painted(map, color, selected);
  const [xs, ys] = [across.values.map(toX), up.values.map(toY)];
  const isVisible = (row) => xs[row] >= left + 3 && xs[row] <= width - 4 && ys[row] >= 0 && ys[row] <= bottom;
  const rows = paint.order.filter(isVisible);
  const pointAt = (row) => ({ row, x: xs[row], y: ys[row] });
  const r = +Math.max(1.1, Math.min(6.5, 15 / rows.length ** 0.23)).toFixed(1);
  const picture = drawing(width, height, `${map.title} map of ${counted(map.rows.length, NOUNS[map.axis])}`);
  const line = (ends) => `M${ends.map((row) => `${xs[row].toFixed(1)} ${ys[row].toFixed(1)}`).join("L")}`;

  const clipped = svg("svg", { x: left, width: width - left, height: bottom, viewBox: `${left} 0 ${width - left} ${bottom}` });
  if (isOutlined(map)) {
    clipped.append(...map.outlines.map((corners) => svg("path", { class: "outline", d: `${line(corners)}z`, stroke: INK, opacity: 0.07, "stroke-width": 2 * r + 10, "stroke-linejoin": "round" })));
  }
  const edges = map.edges.filter(([from, to]) => isVisible(from) || isVisible(to));
  for (const [support, some] of d3.group(edges, (edge) => +edge[2].toFixed(1))) {
    clipped.append(svg("path", { d: some.map(([from, to]) => line([from, to])).join(""), stroke: INK, opacity: 0.12 + 0.7 * support }));
  }
  picture.append(clipped);

  if (map.axes.length) {
    const xTicks = d3.ticks(...[left, width - 14].map((x) => across.middle + (x - x0) / unit), 5);
    const yTicks = d3.ticks(...[bottom, 8].map((y) => up.middle - (y - y0) / unit), 5);
    picture.append(
      svg("path", { d: `M${left} 8V${bottom}H${width - 8}`, fill: "none", stroke: "#b9c1c7" }),
      ...xTicks.map((x) => svg("text", { x: toX(x), y: bottom + 14, "text-anchor": "middle", fill: MUTED, "font-size": 11 }, x)),
      ...yTicks.map((y) => svg("text", { x: left - 5, y: toY(y) + 4, "text-anchor": "end", fill: MUTED, "font-size": 11 }, y)),
      svg("text", { x: (width + left) / 2, y: height - 7, "text-anchor": "middle" }, map.axes[components[0]]),
      svg("text", { transform: `translate(15 ${bottom / 2}) rotate(-90)`, "text-anchor": "middle" }, map.axes[components[1]]),
    );
  }

  const isDense = rows.length > (isMoving ? MAX_MOVING_POINTS : MAX_SEPARATE_POINTS);
  const canvas = isDense && raster(rows, xs, ys, r, paint, width, height, isMoving ? 1 : 2);
  const dot = (row) =>
    svg("path", {
      d: shapePath(shape ? (shape.values[row] ?? MAX_SHAPES) : 0, xs[row], ys[row], r),
      fill: paint.palette[paint.shades[row]],
      ...(paint.isSelected[row] ? { stroke: INK } : paint.fades && { opacity: FADED }),
    });
  if (!isDense) picture.append(svg("g", { class: "points", stroke: "white", "stroke-width": 0.6 }, ...Array.from(rows, dot)));
  const drawn = { picture, canvas, rows, xs, ys };
  if (isMoving && isDense) return drawn;

  // Of many points, a part shows well enough where names find room.
  const points = range(0, rows.length, Math.ceil(rows.length / MAX_SEPARATE_POINTS) || 1).map((i) => pointAt(rows[i]));
  const room = new Room(left + 2, width, bottom);
  points.forEach(({ x, y }) => room.take(x - r, y - r, 2 * r, 2 * r));
  const marked = markedOn(map).filter(isVisible).slice(0, MAX_NAMES);
  const isFew = selected.length <= (paint.fades ? MAX_NAMED_MARKS : 1);
  const stressed = [...(isFew ? selected : []), ...found.slice(0, MAX_NAMES)].filter(isVisible);
  const ringed = stressed.filter((row) => !paint.fades || !paint.isSelected[row] || isDense);
  for (const [some, stroke, radius] of [[marked, ALARM, r + 4], [ringed, INK, r + 7]]) {
    for (const { x, y } of some.map(pointAt)) {
      picture.append(svg("circle", { class: "ring", cx: x, cy: y, r: radius, fill: "none", stroke, "stroke-width": 1.6 }));
      room.take(x - radius, y - radius, 2 * radius, 2 * radius, 2);
    }
  }

  const write = (text, { x, y }, fill, weight, reach, must) => {
    const gaps = range(reach).map((k) => r + 4 + 7 * k);
    const place = room.place(x, y, textWidth(shortened(text), weight) + 2, gaps, must);
    if (!place) return;
    if (place.gap > r + 5) clipped.append(svg("path", { d: `M${x} ${y}L${place.end}`, stroke: fill, "stroke-width": 0.7 }));
    const halo = { stroke: "white", "stroke-width": 3, "paint-order": "stroke", "stroke-linejoin": "round" };
    picture.append(svg("text", { class: "name", x: place.x, y: place.y, fill, "font-weight": weight, ...halo }, shortened(text)));
  };
  const named = new Set();
  const name = (some, fill, weight, reach, must) => {
    for (const row of some) {
      if (!named.has(row)) write(nameOf(map.axis, row), pointAt(row), fill, weight, reach, must);
      named.add(row);
    }
  };
  name(stressed.slice(0, MAX_NAMED_MARKS), INK, "bold", 8, true);
  name(marked.slice(0, MAX_NAMED_MARKS), ALARM, "bold", 8, true);
  if (stressed.length === 1 && !isDense) {
    const away = (row) => Math.hypot(xs[row] - xs[stressed[0]], ys[row] - ys[stressed[0]]);
    name(rows.toSorted((a, b) => away(a) - away(b)).slice(0, 6), MUTED, "normal", 8);
  }
  const nLevels = color?.levels?.length ?? 0;
  if (!showNames && nLevels >= NAMED_GROUPS[0] && nLevels <= NAMED_GROUPS[1]) {
    for (const [level, home] of homes(points, color)) write(color.levels[level], home, legible(color.colors[level]), "bold", width < 500 ? 4 : 10);
  }
  if (showNames) name(rows.slice(-MAX_NAMES), MUTED, "normal", 6);
  return drawn;
}

const markedOn = (map) => (map.axis === "obs" ? Object.keys(data.obs.notes).map(Number).filter((row) => isOn(map, row)) : []);

// The legend as a list of headings, entries and colour bars, which the page and the file both draw.
function legendOf({ map, color, shape }) {
  const entries = (column, look) => [
    { heading: column.title },
    ...groupsOf(column, map.rows).map(([level, rows]) => ({ column, level, text: column.levels[level] ?? "none", size: rows.length, ...look(level) })),
  ];
  const shapeOf = (level) => level ?? MAX_SHAPES;
  const colored = (level) => ({ fill: color.colors[level] ?? MISSING, shape: shape === color ? shapeOf(level) : 0 });
  return [
    ...(!color ? [] : color.levels ? entries(color, colored) : [{ bar: (x, y) => colorBar(VIRIDIS, ...d3.extent(color.values), color.title, x, y) }]),
    ...(color && !color.levels && map.rows.some((row) => color.values[row] === null) ? [{ text: IS_DRAW && "gene" in color ? "No value in this page" : "No value", fill: MISSING, shape: 0 }] : []),
    ...(shape && shape !== color ? entries(shape, (level) => ({ fill: MUTED, shape: shapeOf(level) })) : []),
    ...(isOutlined(map) ? [{ text: data[map.axis].columns.find(({ name }) => name === map.outline)?.title ?? "Group", fill: "#dfe3e7", shape: 2 }] : []),
    ...(markedOn(map).length ? [{ text: "Named in a finding", fill: "none", stroke: ALARM, shape: 0 }] : []),
  ];
}

const swatch = ({ shape, fill, stroke = "none" }, x, y) => svg("path", { d: shapePath(shape, x, y, 4.5), fill, stroke, "stroke-width": 1.5 });

// The map with its legend and caveat, as one picture.
function withLegend({ picture, canvas }, view) {
  const { map, width, height } = view;
  const parts = [];
  let [x, y, widest] = [width + 12, 14, 0];
  for (const entry of legendOf(view)) {
    if (y > height - 24) [x, y, widest] = [x + widest + 14, 14, 0];
    const text = entry.heading ?? entry.text ?? "";
    if (entry.bar) parts.push(entry.bar(x, y));
    else if (entry.heading) parts.push(svg("text", { x, y: (y += 6) + 10, "font-weight": "bold" }, text));
    else parts.push(swatch(entry, x + 6, y + 6), svg("text", { x: x + 17, y: y + 10 }, text));
    widest = Math.max(widest, entry.bar ? 170 : 20 + textWidth(text, "bold"));
    y += entry.bar ? 54 : 17;
  }
  const whole = drawing(Math.max(x + widest + 8, textWidth(map.caveat) + 20), height + 44, map.title);
  whole.append(
    svg("text", { x: 10, y: 16, "font-size": 14 }, map.title),
    svg("g", { transform: "translate(0 22)" }, canvas ? svg("image", { href: canvas.toDataURL(), width, height }) : "", picture.cloneNode(true), ...parts),
    svg("text", { x: 10, y: height + 38, fill: ALARM }, map.caveat),
  );
  return whole;
}
