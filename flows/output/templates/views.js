// The boundaries at the slider's ε. Coordinates run from 0 to 1 across the window.

const dimension = data.window.length;
const unpack = (text, Type) => new Type(Uint8Array.from(atob(text), letter => letter.charCodeAt(0)).buffer);
const grouped = values =>
  Array.from({ length: values.length / dimension }, (_, k) => [...values.subarray(dimension * k, dimension * (k + 1))]);
const cloud = grouped(unpack(data.points, Float32Array));
const budgets = [...new Set(data.rows.map(row => row.epsilon))].sort((a, b) => a - b);
const origins = data.rows.filter(row => row.isOrigin);
const methods = [...new Set(data.rows.filter(row => !row.isOrigin).map(row => row.method))];
const slider = Object.assign(document.getElementById("slider"), { max: budgets.length - 1, value: budgets.length - 1 });
const home = { zoom: 1, x: 0, y: 0, turn: -0.5, tilt: 0.5 }, camera = { ...home };
const image = data.image && Object.assign(new Image(), { src: data.image, onload: draw });

function mesh(row) {
  if (!row.mesh) {
    const points = grouped(unpack(row.points, Float32Array));
    row.mesh = { points, cells: unpack(row.cells, points.length > 2 ** 16 ? Uint32Array : Uint16Array) };
  }
  return row.mesh;
}

function dot(pen, [x, y], label) {
  pen.fillStyle = data.classColours[label];
  pen.beginPath();
  pen.arc(x, y, cloud.length < 500 ? 2.6 : 1.6, 0, 2 * Math.PI);
  pen.fill();
}

// The axes of a flat view. Leaves the pen clipped to them, and returns the map to pixels.
function drawAxes(pen, width, height) {
  const room = [width - 84, height - 56], shape = dimension === 1 ? room : data.proportions;
  const fit = Math.min(room[0] / shape[0], room[1] / shape[1]), [w, h] = shape.map(side => side * fit);
  const left = 72 + (room[0] - w) / 2, top = 10, zoomY = dimension === 1 ? 1 : camera.zoom;
  const pixel = ([x, y]) => [
    left + w / 2 + camera.zoom * (w * (x - 0.5) + camera.x),
    top + h / 2 + zoomY * (h * (0.5 - y) + (dimension === 1 ? 0 : camera.y)),
  ];
  data.window.forEach(([low, high], axis) => {
    const [zero, one] = [pixel([0, 0])[axis], pixel([1, 1])[axis]];
    const value = at => low + (high - low) * (at - zero) / (one - zero);
    pen.textAlign = axis ? "right" : "center";
    for (const tick of axis ? ticks(value(top + h), value(top)) : ticks(value(left), value(left + w))) {
      const at = zero + (one - zero) * (tick - low) / (high - low);
      pen.fillText(short(tick), ...(axis ? [left - 7, at + 4] : [at, top + h + 18]));
      pen.fillRect(...(axis ? [left - 4, at, 4, 1] : [at, top + h, 1, 4]));
    }
    pen.save();
    pen.textAlign = "center";
    pen.translate(...(axis ? [left - 58, top + h / 2] : [left + w / 2, top + h + 38]));
    pen.rotate(-axis * Math.PI / 2);
    pen.fillText(data.axisNames[axis], 0, 0);
    pen.restore();
  });
  pen.beginPath();
  pen.rect(left, top, w, h);
  pen.stroke();
  pen.clip();
  return pixel;
}

function drawLine(pen, width, height, rows) {
  const pixel = drawAxes(pen, width, height), floor = 0.3;
  (data.curves ?? []).forEach((values, label) => {
    pen.beginPath();
    pen.moveTo(...pixel([0, floor]));
    values.forEach((value, k) => pen.lineTo(...pixel([(k + 0.5) / values.length, floor + 0.65 * value])));
    pen.lineTo(...pixel([1, floor]));
    pen.fillStyle = data.classColours[label] + "66";
    pen.fill();
  });
  cloud.forEach(([x], k) => dot(pen, pixel([x, floor + 0.02 * (1 + data.labels[k])]), data.labels[k]));
  rows.forEach((row, number) => {
    const { points, cells } = mesh(row), level = floor - 0.05 * (number + 1);
    // An interval may reach to ±Infinity.
    const ends = [...cells].map(node => pixel([points[node][0], level])).map(([x, y]) => [Math.min(Math.max(x, 0), width), y]);
    pen.fillStyle = row.colour;
    for (let k = 0; k < ends.length; k += 2) pen.fillRect(...ends[k], ends[k + 1][0] - ends[k][0], 8);
    for (const [x] of points) if (isFinite(x)) pen.fillRect(pixel([x, 0])[0] - 0.5, 0, 1, pixel([x, level])[1]);
  });
}

function drawPlane(pen, width, height, rows) {
  const pixel = drawAxes(pen, width, height), [left, top] = pixel([0, 1]), [right, bottom] = pixel([1, 0]);
  if (image?.complete) pen.drawImage(image, left, top, right - left, bottom - top);
  cloud.forEach((point, k) => dot(pen, pixel(point), data.labels[k]));
  for (const row of rows) {
    const { points, cells } = mesh(row);
    pen.beginPath();
    for (let k = 0; k < cells.length; k += 2) {
      if (cells[k] !== cells[k - 1]) pen.moveTo(...pixel(points[cells[k]]));
      pen.lineTo(...pixel(points[cells[k + 1]]));
    }
    Object.assign(pen, { strokeStyle: row.colour, lineWidth: row.isOrigin ? 1.4 : 2.2 });
    pen.setLineDash(row.dashes.map(dash => dash * pen.lineWidth));
    pen.stroke();
  }
}

// Triangles and points are painted from the back to the front, which needs no graphics card.
function drawSpace(pen, width, height, rows) {
  const scale = 0.92 * camera.zoom * Math.min(width, height) / Math.hypot(...data.proportions);
  const [ct, st, cp, sp] = [camera.turn, camera.tilt].flatMap(angle => [Math.cos(angle), Math.sin(angle)]);
  const project = point => {
    const [x, y, z] = point.map((value, axis) => (value - 0.5) * data.proportions[axis] * scale);
    const away = st * x + ct * y;
    return [width / 2 + ct * x - st * y, height / 2 - cp * z - sp * away, cp * away - sp * z];
  };
  const trace = corners => {
    pen.beginPath();
    corners.forEach(([x, y]) => pen.lineTo(x, y));
  };
  pen.strokeStyle = "#c3c9d0";
  const captions = [0, 1, 2].map(axis => {
    const edges = [[0, 0], [0, 1], [1, 0], [1, 1]].map(rest => [0, 1].map(end => project(rest.toSpliced(axis, 0, end))));
    edges.forEach(edge => (trace(edge), pen.stroke()));
    // Name the lowest edge along x and y, and the leftmost along z.
    const outwards = ([a, b]) => (axis < 2 ? a[1] + b[1] : -a[0] - b[0]);
    return edges.sort((first, second) => outwards(second) - outwards(first))[0];
  });
  const items = cloud.map(project).map((point, k) => ({ depth: point[2], paint: () => dot(pen, point, data.labels[k]) }));
  for (const row of rows) {
    const { points, cells } = mesh(row), seen = points.map(project);
    const colour = [1, 3, 5].map(at => 102 + 0.6 * parseInt(row.colour.slice(at, at + 2), 16));
    for (let k = 0; k < cells.length; k += 3) {
      const [a, b, c] = [0, 1, 2].map(corner => seen[cells[k + corner]]);
      const [u, v] = [b, c].map(end => end.map((value, axis) => value - a[axis]));
      const normal = [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]];
      const lit = Math.abs(0.3 * normal[0] + 0.5 * normal[1] + 0.81 * normal[2]) / (Math.hypot(...normal) || 1);
      const paint = () => {
        pen.fillStyle = pen.strokeStyle = `rgb(${colour.map(part => Math.round(part * (0.45 + 0.55 * lit)))})`;
        trace([a, b, c, a]);
        pen.fill();
        pen.stroke();
      };
      items.push({ depth: (a[2] + b[2] + c[2]) / 3, paint });
    }
  }
  pen.lineJoin = "round";
  items.sort((a, b) => b.depth - a.depth).forEach(item => item.paint());
  Object.assign(pen, { fillStyle: "#1d232a", textAlign: "center", font: "11px system-ui, sans-serif" });
  captions.forEach(([a, b], axis) => {
    const angle = axis < 2 ? Math.atan((b[1] - a[1]) / (b[0] - a[0])) : -Math.PI / 2;
    const [low, high] = data.window[axis].map(end => short(end, 4));
    pen.save();
    pen.translate((a[0] + b[0]) / 2, (a[1] + b[1]) / 2);
    pen.rotate(angle);
    pen.fillText(data.axisNames[axis], 0, axis < 2 ? 14 : -19);
    pen.fillText(axis < 2 && b[0] < a[0] ? `${high} ← ${low}` : `${low} → ${high}`, 0, axis < 2 ? 27 : -6);
    pen.restore();
  });
}

// Surfaces would hide each other, so in 3D each method has a view of its own, and they turn together.
const views = (dimension === 3 && methods.length ? methods : [null]).map(method => {
  const figure = add(document.getElementById("views"), "figure");
  const caption = add(figure, "figcaption"), canvas = add(figure, "canvas");
  const oblong = Math.min(Math.max(data.proportions[0] / data.proportions[1], 1.25), 3);
  const aspectRatio = [1.8, oblong, 1][dimension - 1];
  Object.assign(canvas.style, { aspectRatio, maxWidth: `${570 * aspectRatio}px` });
  canvas.onpointerdown = event => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = ({ buttons, movementX, movementY }) => buttons && look({
    x: camera.x + movementX / camera.zoom,
    y: camera.y + movementY / camera.zoom,
    turn: camera.turn + movementX / 100,
    tilt: Math.min(Math.max(camera.tilt + movementY / 100, -Math.PI / 2), Math.PI / 2),
  });
  canvas.onwheel = event => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    look({ zoom: Math.min(Math.max(camera.zoom * Math.exp(-event.deltaY / 300), 0.5), 200) });
  };
  canvas.ondblclick = () => look(home);
  return { method, caption, canvas };
});

let pendingFrame;
function look(change) {
  Object.assign(camera, change);
  cancelAnimationFrame(pendingFrame);
  pendingFrame = requestAnimationFrame(draw);
}

function draw() {
  const epsilon = budgets[slider.value];
  const shown = [...document.querySelectorAll("input:checked")].map(box => box.value);
  const current = data.rows.filter(row => !row.isOrigin && row.epsilon === epsilon);
  document.getElementById("epsilon").textContent = slider.ariaValueText = `ε = ${short(epsilon)}`;
  for (const line of document.querySelectorAll("tr[data-epsilon]")) {
    line.classList.toggle("current", Number(line.dataset.epsilon) === epsilon);
  }
  for (const { method, caption, canvas } of views) {
    let rows = [...origins, ...current].filter(row => shown.includes(row.method));
    if (method) rows = epsilon === 0 ? origins.slice(-1) : current.filter(row => row.method === method);
    const remarks = rows.filter(row => row.remark).map(row => `${row.method}: ${row.remark}`);
    caption.textContent = remarks.join("; ") || method;
    const { clientWidth: width, clientHeight: height } = canvas;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = Object.assign(canvas.getContext("2d"), { font: "13px system-ui, sans-serif" });
    pen.scale(devicePixelRatio, devicePixelRatio);
    [drawLine, drawPlane, drawSpace][dimension - 1](pen, width, height, rows);
  }
}

addEventListener("input", draw);
addEventListener("resize", draw);
draw();
