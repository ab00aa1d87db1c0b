// Risks and distances against ε.

function shape(parent, tag, attributes, text = "") {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.textContent = text;
  return element;
}

// The map from values to the pixels between `from` and `to`, and the values to mark.
function axis(values, logarithmic, from, to) {
  const warp = logarithmic ? Math.log10 : value => value;
  const [least, most] = [Math.min(...values), Math.max(...values)].map(warp);
  const margin = Math.max(0.06 * (most - least), logarithmic ? 0.25 - (most - least) / 2 : 1e-6 * most) || 1;
  const low = least - margin, high = most + margin;
  let marks = ticks(low, high);
  if (logarithmic) {
    const powers = Array.from({ length: Math.ceil(high - low) + 1 }, (_, k) => 10 ** (Math.floor(low) + k));
    marks = powers.flatMap(power => (high - low < 3 ? [power, 2 * power, 5 * power] : [power]));
    marks = marks.filter(mark => warp(mark) >= low && warp(mark) <= high);
  }
  return { marks, pixel: value => from + (to - from) * (warp(value) - low) / (high - low) };
}

for (const chart of data.charts) {
  const figure = add(document.getElementById("charts"), "figure");
  add(figure, "figcaption", chart.title);
  figure.insertAdjacentHTML("beforeend", '<svg viewBox="0 0 520 290" font-size="12" role="img"></svg>');
  const svg = Object.assign(figure.lastChild, { ariaLabel: chart.title }), points = chart.series.flatMap(line => line.points);
  const x = axis(points.map(point => point[0]), chart.logarithmic, 70, 505);
  const y = axis(points.map(point => point[1]), chart.logarithmic, 250, 6);
  for (const mark of x.marks) {
    shape(svg, "path", { d: `M${x.pixel(mark)} 6V250`, stroke: "#e6e9ed" });
    shape(svg, "text", { x: x.pixel(mark), y: 266, "text-anchor": "middle" }, short(mark));
  }
  for (const mark of y.marks) {
    shape(svg, "path", { d: `M70 ${y.pixel(mark)}H505`, stroke: "#e6e9ed" });
    shape(svg, "text", { x: 64, y: y.pixel(mark) + 4, "text-anchor": "end" }, short(mark));
  }
  shape(svg, "text", { x: 287, y: 284 }, "ε");
  const key = Object.assign(add(figure, "div"), { className: "key" });
  for (const { name, colour, dashes, points, is_bound: isBound, is_guide: isGuide } of chart.series) {
    const stroke = { stroke: colour, "stroke-width": 1.6, fill: "none" };
    const route = points.map(([epsilon, value]) => [x.pixel(epsilon), y.pixel(value)]);
    shape(svg, "polyline", { ...stroke, points: route.join(" "), "stroke-dasharray": dashes.map(dash => 2 * dash) });
    if (!isGuide) points.forEach(([epsilon, value, ok], k) => {
      const [cx, cy] = route[k];
      const mark = isBound
        ? shape(svg, "path", { ...stroke, d: `M${cx - 7} ${cy}h14` })
        : shape(svg, "circle", { ...stroke, cx, cy, r: 3, fill: ok ? colour : "white" });
      shape(mark, "title", {}, `${name}, ε = ${short(epsilon)}: ${short(value, 6)}`);
    });
    if (name) add(key, "span", `${isBound || isGuide ? "┈" : "●"} ${name}`).style.color = colour;
  }
}
