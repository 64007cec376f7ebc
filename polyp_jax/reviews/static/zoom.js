// Zoom and pan. All panes are of one size and show one view, so a source and its edit stay in step.
const MOST = 16;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function zoomable(box, picture, onZoom) {
  const panes = [...box.querySelectorAll(".pane")], fingers = new Map();
  let zoom = 1, x = 0.5, y = 0.5; // the point of the picture that is in the middle of a pane
  let width, height;

  function draw() {
    const { clientWidth: across, clientHeight: down } = panes[0];
    const scale = zoom * Math.min(across / picture.naturalWidth, down / picture.naturalHeight);
    [width, height] = [picture.naturalWidth * scale, picture.naturalHeight * scale];
    const inside = (middle, share) => (share < 1 ? clamp(middle, share / 2, 1 - share / 2) : 0.5);
    [x, y] = [inside(x, across / width), inside(y, down / height)];
    const sizes = { width, height, left: across / 2 - x * width, top: down / 2 - y * height };
    for (const [name, size] of Object.entries(sizes)) box.style.setProperty(`--${name}`, `${size}px`);
    box.classList.toggle("zoomed", zoom > 1);
    onZoom(zoom);
  }

  function pan(right, down) {
    [x, y] = [x - right / width, y - down / height];
    draw();
  }

  // What is under the pointer stays under it. The pointer is measured from the middle of its pane.
  function magnify(factor, [right, down] = [0, 0]) {
    const before = zoom;
    zoom = clamp(zoom * factor, 1, MOST);
    if (zoom < 1.001) zoom = 1;
    const part = before / zoom - 1;
    pan(right * part, down * part);
  }

  for (const pane of panes) {
    const at = event => {
      const edges = pane.getBoundingClientRect();
      return [event.clientX - edges.left - edges.width / 2, event.clientY - edges.top - edges.height / 2];
    };
    pane.addEventListener("wheel", event => {
      event.preventDefault();
      magnify(2 ** (-event.deltaY / (event.deltaMode ? 10 : event.ctrlKey ? 100 : 300)), at(event));
    }, { passive: false });
    pane.addEventListener("dblclick", event => magnify(zoom > 1 ? 0 : 3, at(event)));
    pane.addEventListener("pointerdown", event => {
      if (event.button || event.target.closest("a")) return;
      pane.setPointerCapture(event.pointerId);
      fingers.set(event.pointerId, at(event));
    });
    pane.addEventListener("pointermove", event => {
      const from = fingers.get(event.pointerId), to = at(event);
      if (!from) return;
      fingers.set(event.pointerId, to);
      const other = [...fingers.values()].find(point => point !== to);
      pan((to[0] - from[0]) / fingers.size, (to[1] - from[1]) / fingers.size);
      if (!other) return;
      const gap = point => Math.hypot(point[0] - other[0], point[1] - other[1]) || 1;
      magnify(gap(to) / gap(from), [(to[0] + other[0]) / 2, (to[1] + other[1]) / 2]);
    });
    pane.addEventListener("lostpointercapture", event => fingers.delete(event.pointerId));
  }
  draw();
  new ResizeObserver(draw).observe(panes[0]);
  return { magnify, pan, isZoomed: () => zoom > 1 };
}
