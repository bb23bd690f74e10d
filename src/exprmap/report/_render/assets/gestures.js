// Turns mouse, touch and keys on the map into zooming, pointing and selecting.

const MAX_ZOOM = 500;
const ZOOM_STEP = 1.6;
const PAN_STEP = 60;
const PANS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

const isAdding = (event) => event.shiftKey || event.ctrlKey || event.metaKey;

class Gestures {
  // `on` has the map as `drawn()`, and the handlers `zoom`, `point`, `click` and `lasso`.
  constructor(surface, on) {
    Object.assign(this, { surface, on, target: d3.select(surface), isLassoOn: false, transform: d3.zoomIdentity });
    this.zoom = d3
      .zoom()
      .scaleExtent([1, MAX_ZOOM])
      .duration(0)
      .clickDistance(4)
      .touchable(true)
      .wheelDelta(({ deltaY, deltaMode }) => Math.max(-0.4, Math.min(0.4, -deltaY * (deltaMode ? 0.1 : 0.02))))
      .filter((event) => this.isForZoom(event))
      .on("zoom", ({ transform, sourceEvent }) => this.moved(transform, Boolean(sourceEvent)))
      .on("end", () => this.isMoving && this.moved(this.transform, false));
    this.target.call(this.zoom);
    surface.onkeydown = (event) => this.press(event);
    surface.onclick = (event) => {
      const row = this.wasLasso ? undefined : this.nearest(event);
      if (row !== undefined && event.detail < 2) on.click(row, isAdding(event));
    };
    surface.onpointerdown = (event) => {
      this.wasLasso = false;
      this.loop = (this.isLassoOn || event.shiftKey) && event.isPrimary && !event.button ? [d3.pointer(event, surface)] : null;
      if (this.loop) surface.setPointerCapture(event.pointerId);
    };
    surface.onpointermove = (event) => (this.loop ? this.extendLoop(event) : on.point(event.buttons ? undefined : this.nearest(event)));
    surface.onpointerup = (event) => this.closeLoop(event);
    surface.onpointercancel = () => this.closeLoop();
    surface.onpointerleave = () => on.point(undefined);
  }

  // The wheel and one finger scroll the page, unless the reader is clearly working in the map.
  isForZoom(event) {
    const isZoomed = this.transform.k > 1;
    if (event.type === "wheel") return event.ctrlKey || event.metaKey || isZoomed;
    if (event.type === "dblclick") return true;
    return event.touches?.length > 1 || (isZoomed && !this.isLassoOn && !event.shiftKey && !event.button);
  }

  moved(transform, isMoving) {
    Object.assign(this, { transform, isMoving });
    this.surface.classList.toggle("zoomed", transform.k > 1);
    this.on.zoom(transform, isMoving);
  }

  show(transform, width, height) {
    const box = [[0, 0], [width, height]];
    this.zoom.extent(box).translateExtent(box);
    if (transform !== this.transform) this.zoom.transform(this.target, transform);
  }

  // Zooms on the selection if there is one, and otherwise on the middle.
  zoomBy(factor) {
    const focus = factor > 1 && this.on.focus();
    const unzoomed = focus && this.transform.invert(focus);
    this.zoom.scaleBy(this.target, factor);
    if (focus) this.zoom.translateTo(this.target, ...unzoomed);
  }

  press(event) {
    const factor = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP, 0: 1 / MAX_ZOOM }[event.key];
    const pan = this.transform.k > 1 && PANS[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(factor || pan)) return;
    event.preventDefault();
    if (factor) this.zoomBy(factor);
    else this.zoom.translateBy(this.target, ...pan.map((way) => (way * PAN_STEP) / this.transform.k));
  }

  nearest(event) {
    const [x, y] = d3.pointer(event, this.surface);
    const { rows, xs, ys } = this.on.drawn();
    let [closest, reach] = [undefined, (event.pointerType === "touch" ? 24 : 12) ** 2];
    for (let i = 0; i < rows.length; i++) {
      const away = (xs[rows[i]] - x) ** 2 + (ys[rows[i]] - y) ** 2;
      if (away <= reach) [closest, reach] = [rows[i], away];
    }
    return closest;
  }

  extendLoop(event) {
    const [[x, y], [lastX, lastY]] = [d3.pointer(event, this.surface), this.loop.at(-1)];
    if (Math.hypot(x - lastX, y - lastY) < 5) return;
    this.loop.push([x, y]);
    this.trace?.remove();
    this.trace = svg("polygon", { points: this.loop.join(" "), fill: BLUE, "fill-opacity": 0.1, stroke: BLUE, "stroke-dasharray": "4 3" });
    this.on.drawn().picture.append(this.trace);
  }

  closeLoop(event) {
    const { loop } = this;
    this.loop = null;
    this.trace?.remove();
    this.wasLasso = loop?.length > 2;
    if (!event || !this.wasLasso) return;
    const { rows, xs, ys } = this.on.drawn();
    const [[left, right], [top, bottom]] = [0, 1].map((k) => d3.extent(loop, (corner) => corner[k]));
    const isInside = (row) => xs[row] >= left && xs[row] <= right && ys[row] >= top && ys[row] <= bottom && d3.polygonContains(loop, [xs[row], ys[row]]);
    this.on.lasso([...rows.filter(isInside).sort()], isAdding(event));
  }
}
