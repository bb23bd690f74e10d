// The one linked view. `state` holds the reader's choices, and all else is drawn from it.
// A change makes a new state, so that the earlier ones can be returned to.

const MAX_LEGEND_ENTRIES = 200;
const MAX_SUGGESTED = 10;
const MAX_ALL_NAMED = 40;
const MAX_UNDONE = 100;
const NOTHING = { rows: [] };
const NONE_FOUND = { obs: [], var: [] };
const STACKED = matchMedia("(max-width: 900px)");

const canShape = (column) => column?.levels?.length > 1 && column.levels.length <= MAX_SHAPES;
const geneColumn = remembered((gene) => ({ gene, title: nameOf("var", gene), values: valuesOf(gene) }));

class Explorer {
  constructor(root) {
    this.root = root;
    this.controls = root.querySelector("form").elements;
    this.tools = Object.fromEntries([...root.querySelectorAll(".tools button")].map((tool) => [tool.name, tool]));
    [this.surface, this.tip, this.side] = [".drawing", ".tip", ".side"].map((part) => root.querySelector(part));
    this.usual = columnNamed("obs", data.obs.color) ?? data.obs.columns.find((each) => !each.isResult && each.levels?.length > 1);
    const second = columnNamed("obs", data.obs.shape);
    this.state = {
      map: data.maps[0],
      components: [0, 1],
      // What the reader chose for the maps of samples and of genes. Until then, each map has its own.
      color: {},
      shape: { obs: canShape(second) ? second : undefined },
      showNames: {},
      selection: { obs: NOTHING, var: NOTHING },
      found: NONE_FOUND,
      gene: null,
      isColoredByGene: false,
      // The factors by which a gene is plotted.
      by: this.usual,
      within: canShape(second) && this.usual?.levels?.length <= MAX_SHAPES ? second : undefined,
    };
    [this.earlier, this.undone, this.zooms] = [[], [], new Map()];
    const change = (changes) => this.set(changes);
    const clear = (axis) => () => this.select(axis, []);
    this.panels = [
      remembered((gene, ...rest) => gene !== null && genePanel(gene, ...rest, change)),
      remembered((selection, ...rest) => selection.rows.length && genesPanel(selection, ...rest, clear("var"))),
      remembered((selection, ...rest) => selection.rows.length && samplesPanel(selection, ...rest, clear("obs"))),
    ];
    this.controls.map.append(...data.maps.map((map) => new Option(map.title, map.basis)));
    this.listenToMap();
    this.listenToControls();
    this.draw();
  }

  // Changes with the same `run`, such as the letters of one search, are undone together.
  set(changes, run) {
    const before = this.state;
    if (!run || run !== this.run) this.earlier = [...this.earlier.slice(-MAX_UNDONE), before];
    [this.run, this.undone] = [run, []];
    this.state = { ...before, ...(!run && { found: NONE_FOUND }), ...changes };
    this.draw(before);
  }

  setFor(axis, key, value, others) {
    this.set({ [key]: { ...this.state[key], [axis]: value }, ...others });
  }

  step(from, to) {
    if (!from.length) return;
    to.push(this.state);
    [this.state, this.run] = [from.pop(), undefined];
    this.draw(to.at(-1));
  }

  // A map that has some of the rows: the present one if it does.
  mapWith(axis, rows) {
    return [this.state.map, ...data.maps].find((map) => map.axis === axis && rows.some((row) => isOn(map, row))) ?? this.state.map;
  }

  select(axis, rows, group) {
    this.setFor(axis, "selection", rows.length ? { rows, group } : NOTHING, axis === "obs" && { map: this.mapWith(axis, rows) });
    this.unhide(axis, rows);
  }

  // Adds rows to the selection or, if it has them all and `toggles`, takes them out.
  add(axis, rows, toggles) {
    const all = new Set(this.state.selection[axis].rows);
    const removes = toggles && rows.every((row) => all.has(row));
    rows.forEach((row) => (removes ? all.delete(row) : all.add(row)));
    this.select(axis, [...all].sort((a, b) => a - b));
  }

  // Zooms out if none of the rows is in sight.
  unhide(axis, rows) {
    const { map } = this.state;
    if (map.axis !== axis || this.view.zoom.k === 1 || !rows.some((row) => isOn(map, row))) return;
    const visible = new Set(this.drawn.rows);
    if (!rows.some((row) => visible.has(row))) this.gestures.zoomBy(1 / MAX_ZOOM);
  }

  // The changes that choose one sample or gene.
  choosing(axis, row) {
    const { map, selection } = this.state;
    if (axis === "obs") return { map: this.mapWith(axis, [row]), selection: { ...selection, obs: { rows: [row] } } };
    return { map: map.axis === "var" && row < N_EMBEDDED && !isOn(map, row) ? data.maps[0] : map, gene: row, isColoredByGene: true };
  }

  choose(axis, row) {
    this.set(this.choosing(axis, row));
    this.unhide(axis, [row]);
  }

  // Only a whole name chooses, and each letter starts afresh, so no earlier match stays on show.
  find(text) {
    if (this.run !== "find") this.beforeSearch = this.state;
    const { map, selection } = this.beforeSearch;
    const matches = (rowsOf) => ({ obs: rowsOf("obs", text), var: rowsOf("var", text) });
    const exact = text.trim() ? matches(rowsNamed) : NONE_FOUND;
    const axis = ["obs", "var"].find((each) => exact[each].length);
    const found = axis || !text.trim() ? exact : matches(rowsHolding);
    this.set({ map, selection, gene: null, found, ...(axis && this.choosing(axis, exact[axis][0])) }, "find");
    if (axis) this.unhide(axis, exact[axis]);
    const links = ["obs", "var"].flatMap((each) => found[each].slice(0, MAX_SUGGESTED).flatMap((row) => [" ", linkToRow(each, row)]));
    const total = found.obs.length + found.var.length;
    const unlisted = data.var.names.length < data.var.total ? ` This page lists ${count(data.var.names.length)} of the ${count(data.var.total)} genes.` : "";
    if (axis && total > 1) this.say(`${count(total)} have this name, and the first is shown:`, ...links);
    else if (!axis && text.trim()) this.say(`No sample or gene is called '${text.trim()}'.${unlisted}${total ? ` It is part of ${counted(total, "name")}:` : ""}`, ...links);
  }

  selectListed(text) {
    const [samples, genes] = [readList("obs", text), readList("var", text)];
    const { axis, rows, unknown } = genes.unknown.length < samples.unknown.length ? genes : samples;
    if (rows.length) this.select(axis, rows);
    const missed = unknown.length ? ` Not found (${count(unknown.length)}): ${unknown.slice(0, MAX_LINKED).join(", ")}` : "";
    this.say(`Selected ${counted(rows.length, NOUNS[axis])}.${missed}`);
    this.bringIntoSight();
  }

  say(...content) {
    this.root.querySelector(".found").replaceChildren(...content);
  }

  bringIntoSight() {
    this.root.scrollIntoView();
    this.surface.focus({ preventScroll: true });
  }

  listenToMap() {
    const axis = () => this.state.map.axis;
    this.gestures = new Gestures(this.surface, {
      drawn: () => this.drawn,
      point: (row) => this.showTip(row),
      click: (row, adds) => (adds ? this.add(axis(), [row], true) : this.choose(axis(), row)),
      lasso: (rows, adds) => (adds ? this.add(axis(), rows) : this.select(axis(), rows)),
      focus: () => {
        const rows = [...this.view.selected, ...this.view.found].filter((row) => isOn(this.state.map, row));
        return rows.length && [this.drawn.xs, this.drawn.ys].map((places) => d3.median(rows, (row) => places[row]));
      },
      zoom: (zoom, isMoving) => {
        this.zooms.set(this.view.key, zoom);
        Object.assign(this.view, { zoom, isMoving });
        // A gesture sends events faster than the screen shows them.
        if (isMoving) this.frame ??= requestAnimationFrame(() => this.drawMap());
        else this.drawMap();
      },
    });
  }

  listenToControls() {
    const { map, across, up, color, shape, find, names } = this.controls;
    const axis = () => this.state.map.axis;
    this.root.querySelector("form").onsubmit = (event) => {
      event.preventDefault();
      this.root.querySelector(".found a")?.click();
    };
    map.onchange = () => this.set({ map: data.maps[map.selectedIndex] });
    [across, up].forEach((menu, k) => {
      // Choosing the other axis's component swaps the two.
      menu.onchange = () => {
        const { components } = this.state;
        this.set({ components: components[1 - k] === menu.selectedIndex ? components.toReversed() : components.with(k, menu.selectedIndex) });
      };
    });
    color.onchange = () => {
      const column = this.colorings[color.selectedIndex];
      if (column?.gene !== undefined) this.set({ isColoredByGene: true });
      else this.setFor(axis(), "color", column, axis() === "obs" && { isColoredByGene: false });
    };
    shape.onchange = () => this.setFor(axis(), "shape", this.shapings[shape.selectedIndex]);
    names.onchange = () => this.setFor(axis(), "showNames", names.checked);
    find.oninput = () => this.find(find.value);
    this.root.querySelector(".help button").onclick = () => this.selectListed(this.root.querySelector("textarea").value);
    const actions = {
      lasso: () => {
        this.gestures.isLassoOn = this.surface.classList.toggle("lassoing");
        this.tools.lasso.setAttribute("aria-pressed", this.gestures.isLassoOn);
      },
      in: () => this.gestures.zoomBy(ZOOM_STEP),
      out: () => this.gestures.zoomBy(1 / ZOOM_STEP),
      reset: () => this.gestures.zoomBy(1 / MAX_ZOOM),
      undo: () => this.step(this.earlier, this.undone),
      redo: () => this.step(this.undone, this.earlier),
      save: () => {
        const { map: shown, components, color: column } = this.view;
        saveDrawing(withLegend(this.drawn, this.view), shown.title, components.map((k) => shown.axes[k]?.split(" ")[0]).join(" "), column && `by ${column.title}`);
      },
    };
    for (const [name, action] of Object.entries(actions)) this.tools[name].onclick = action;
    this.root.onkeydown = (event) => {
      if (event.target.matches("textarea, [type=search]")) return;
      if (event.key === "Escape" && this.view.selected.length) this.select(axis(), []);
      if (event.key.toLowerCase() === "z" && (event.ctrlKey || event.metaKey)) actions[event.shiftKey ? "redo" : "undo"]();
    };
    document.addEventListener("click", (event) => this.follow(event));
    // Browsers refill a form after Back, whatever the page shows.
    addEventListener("pageshow", () => setTimeout(() => this.drawControls()));
    addEventListener("resize", () => {
      if (this.surface.clientWidth === this.view.width || matchMedia("print").matches) return;
      this.zooms.clear();
      this.draw();
    });
  }

  // Follows a link to a sample, a gene or a map, from anywhere in the page.
  follow(event) {
    const link = event.target.closest("[data-sample], [data-gene], [data-map]");
    if (!link) return;
    const { sample, gene, map, color } = link.dataset;
    const [axis, name] = sample === undefined ? ["var", gene] : ["obs", sample];
    const isInside = this.root.contains(link);
    if (isInside) event.preventDefault();
    if (map) {
      const column = columnNamed("obs", color);
      this.set({ map: data.maps.find((each) => each.basis === map), ...(column && { color: { ...this.state.color, obs: column }, isColoredByGene: false }) });
    } else if (rowsNamed(axis, name).length) {
      this.choose(axis, rowsNamed(axis, name)[0]);
      const title = this.side.querySelector(axis === "obs" ? ".samples h3" : ".gene h3");
      if (isInside) title.focus({ preventScroll: !STACKED.matches });
    } else this.say(`'${name}' is not in this page.`);
  }

  draw(before = this.state) {
    const { map, components, color, shape, showNames, selection, found, gene, isColoredByGene } = this.state;
    const { axis } = map;
    const width = Math.max(280, this.surface.clientWidth);
    const usual = columnNamed(axis, map.color) ?? (axis === "obs" ? this.usual : undefined);
    const showsGene = axis === "obs" && isColoredByGene && gene !== null && gene < N_EMBEDDED;
    const shown = map.axes.length > 2 ? components : [0, 1];
    const key = `${map.basis} ${shown}`;
    this.view = {
      map,
      key,
      width,
      height: Math.round(Math.min(map.rows.length > MAX_ALL_NAMED ? 540 : 440, 1.05 * width)),
      components: shown,
      zoom: this.zooms.get(key) ?? d3.zoomIdentity,
      color: showsGene ? geneColumn(gene) : axis in color ? color[axis] : usual,
      shape: shape[axis],
      showNames: showNames[axis] ?? map.rows.length <= MAX_ALL_NAMED,
      selected: selection[axis].rows,
      found: axis === "var" && gene !== null ? [gene] : found[axis],
    };
    if (this.run !== "find") this.controls.find.value = "";
    this.drawControls();
    if (this.view.zoom === this.gestures.transform) this.drawMap();
    this.gestures.show(this.view.zoom, width, this.view.height);
    keepingFocus(this.root.querySelector(".legend"), () => this.drawLegend());
    keepingFocus(this.side, () => this.drawPanels(before));
  }

  drawControls() {
    const { map, components, color, shape, showNames } = this.view;
    const { gene } = this.state;
    const { controls } = this;
    const { columns } = data[map.axis];
    this.colorings = [undefined, ...columns, ...(map.axis === "obs" && gene !== null && gene < N_EMBEDDED ? [geneColumn(gene)] : [])];
    this.shapings = [undefined, ...columns.filter(canShape)];
    const textOf = (column) => (!column ? "none" : "gene" in column ? `Gene ${column.title}` : column.title);
    fillMenu(controls.color, this.colorings, color, textOf);
    fillMenu(controls.shape, this.shapings, shape, textOf);
    [controls.across, controls.up].forEach((menu, k) => fillMenu(menu, map.axes, map.axes[components[k]], String));
    controls.across.parentNode.hidden = map.axes.length <= 2;
    controls.map.value = map.basis;
    controls.names.checked = showNames;
    this.tools.undo.setAttribute("aria-disabled", !this.earlier.length);
    this.tools.redo.setAttribute("aria-disabled", !this.undone.length);
    const [caption, caveat] = this.root.querySelectorAll(".about-map");
    caption.textContent = `${map.title}. ${map.caption}`;
    caveat.textContent = map.caveat;
  }

  drawMap() {
    this.frame = cancelAnimationFrame(this.frame);
    this.drawn = drawMap(this.view);
    this.surface.replaceChildren(this.drawn.canvas || "", this.drawn.picture);
    this.tip.hidden = true;
  }

  showTip(row) {
    this.tip.hidden = row === undefined;
    if (row === undefined) return;
    const { map, color, shape, width } = this.view;
    const [x, y] = [this.drawn.xs[row], this.drawn.ys[row]];
    const columns = [...new Set([map.axis === "obs" && this.state.by, color, shape])].filter(Boolean);
    const lines = columns.map((column) => element("div", {}, `${column.title}: ${cellText(valueOf(column, row)) || "none"}`));
    this.tip.replaceChildren(element("strong", {}, nameOf(map.axis, row)), ...lines, element("div", { className: "caveat" }, map.axis === "obs" ? noteOn(row) : ""));
    this.tip.style.left = `${x + 14 + this.tip.offsetWidth > width ? Math.max(0, x - 14 - this.tip.offsetWidth) : x + 14}px`;
    this.tip.style.top = `${y + 10}px`;
  }

  drawLegend() {
    const legend = this.root.querySelector(".legend");
    const scrolled = legend.scrollTop;
    const { map } = this.view;
    const { group } = this.state.selection[map.axis];
    const boxed = (width, height, part) => {
      const box = drawing(width, height, "");
      box.append(part);
      return box;
    };
    const entryFor = (entry, k) => {
      if (entry.heading) return element("h4", {}, entry.heading);
      if (entry.bar) return boxed(170, 50, entry.bar(2, 0));
      const content = [boxed(14, 14, swatch(entry, 7, 7)), element("span", {}, entry.text), element("small", {}, entry.size ? `(${count(entry.size)})` : "")];
      if (!entry.column || entry.level === null) return element("div", {}, ...content);
      const { column, level } = entry;
      const isChosen = group?.column === column && group.level === level;
      const onclick = (event) => {
        const rows = map.rows.filter((row) => column.values[row] === level);
        if (isAdding(event)) this.add(map.axis, rows, true);
        else this.select(map.axis, isChosen ? [] : rows, { column, level });
      };
      const made = element("button", { type: "button", name: `entry${k}`, onclick }, ...content);
      made.setAttribute("aria-pressed", isChosen);
      return made;
    };
    const entries = legendOf(this.view);
    const rest = entries.length - MAX_LEGEND_ENTRIES;
    legend.replaceChildren(...entries.slice(0, MAX_LEGEND_ENTRIES).map(entryFor), rest > 0 ? element("div", {}, `and ${count(rest)} more`) : "");
    legend.scrollTop = scrolled;
  }

  // Draws the panels that have changed, and brings the one with a new subject to the top.
  drawPanels(before) {
    const { gene, by, within, selection } = this.state;
    const width = Math.max(280, this.side.offsetWidth - 46);
    const classes = by?.levels ? by : this.usual;
    const given = [[gene, by, within, selection.obs.rows], [selection.var, classes, selection.obs.rows], [selection.obs, classes]];
    const isNew = [gene !== before.gene, selection.var !== before.selection.var, selection.obs !== before.selection.obs];
    const places = [...this.side.querySelector(".chosen").children];
    const links = places.flatMap((place, k) => {
      const made = this.panels[k](...given[k], width);
      if (made !== place.firstChild) place.replaceChildren(made || "");
      const title = made && made.querySelector("h3");
      return made ? [" ", Object.assign(button(title.textContent, () => title.focus()), { className: "link" })] : [];
    });
    const newest = places.find((place, k) => isNew[k] && place.firstElementChild);
    if (newest) this.side.scrollTop = newest.offsetTop;
    const isOff = selection.obs.rows.length === 1 && leftOut.has(selection.obs.rows[0]);
    this.say(...(links.length ? [STACKED.matches ? "Details under the map:" : "Chosen:", ...links] : [" "]), isOff ? "It was left out of the analysis, so it is on no map." : "");
  }
}
