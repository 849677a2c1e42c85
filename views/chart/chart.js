// The hover readout of inline charts. It keeps nothing inside a chart and listens on the document,
// so a poll may morph or replace the chart under the pointer. readout.go describes the data.
(() => {
  "use strict";

  const SNAP_PX = 8;
  const MARGIN_PX = 8;
  const MAX_ROWS = 20;
  const REFRESH_MS = 250;

  const crosshair = element("div", "chart-crosshair");
  const box = element("div", "chart-readout");
  let pointer, timer, source, data;

  function element(tag, className, text = "") {
    return Object.assign(document.createElement(tag), { className, textContent: text });
  }

  function parse(json) {
    const parsed = JSON.parse(json);
    for (const series of parsed.series ?? []) {
      let grains = Math.trunc(parsed.from / parsed.grain);
      series.times = series.steps.map((step) => (grains += step) * parsed.grain);
    }
    return parsed;
  }

  // nearest finds the sample to show for a time: one within reach, or an end of the line segment drawn
  // there. In a gap there is none.
  function nearest({ times, values }, time, reach) {
    const after = times.findIndex((t) => t >= time);
    const before = (after < 0 ? times.length : after) - 1;
    const distance = (i) => (i < 0 ? Infinity : Math.abs(times[i] - time));
    const i = distance(before) < distance(after) ? before : after;
    const joined = values[before] != null && values[after] != null;
    return joined || distance(i) <= reach ? { time: times[i], value: values[i], distance: distance(i) } : null;
  }

  function wallClock(time) {
    const zone = data.zones.findLast((z) => z.since <= time) ?? data.zones[0];
    const text = new Date(time + zone.offset).toISOString();
    return `${text.slice(0, 10)} ${text.slice(11, 19)} ${zone.name}`;
  }

  function elapsed(time) {
    const seconds = Math.max(0, Math.round((time - data.from + (data.skipped ?? 0)) / 1000));
    return `${Math.floor(seconds / 3600)}:${new Date(seconds * 1000).toISOString().slice(14, 19)} from the start`;
  }

  function quantity(value, unit = "") {
    if (value == null) return "no data";
    const digits = Math.abs(value) < 1e15 && Math.abs(value) >= 1000 ? value.toLocaleString("en-US") : value;
    return `${digits} ${unit}`.trim();
  }

  function readTime(position, width) {
    const pixel = data.span / width;
    const pointed = data.from + position * data.span;
    const near = data.series.map((s) => nearest(s, pointed, SNAP_PX * pixel)).filter(Boolean);
    const time = near.sort((a, b) => a.distance - b.distance)[0]?.time ?? pointed;
    const rows = data.series.map((s) => ({ ...s, value: nearest(s, time, 2 * pixel)?.value }));
    if (rows.length > MAX_ROWS) rows.sort((a, b) => (b.value ?? -Number.MAX_VALUE) - (a.value ?? -Number.MAX_VALUE));
    const at = Math.max(0, (time - data.from) / data.span);
    return { left: at, right: at, heading: data.zones ? wallClock(time) : elapsed(time), rows };
  }

  function readBin(position, width) {
    const distance = (b) => Math.max(b.left - position, position - b.right);
    const bin = data.bins.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    if (distance(bin) * width > SNAP_PX) return null;
    return { ...bin, heading: bin.range, rows: [{ label: "count", colour: "chart-c0", value: bin.count }] };
  }

  function fill({ heading, rows }) {
    box.replaceChildren(element("div", "chart-readout-note", heading));
    for (const { label, colour, value } of rows.slice(0, MAX_ROWS)) {
      box.appendChild(element("div", "chart-readout-row")).append(
        element("span", `chart-readout-key ${colour}`),
        element("span", "chart-readout-label", label),
        element("span", "chart-readout-value", quantity(value, data.unit)),
      );
    }
    if (rows.length > MAX_ROWS) box.append(element("div", "chart-readout-note", `and ${rows.length - MAX_ROWS} more, none higher`));
  }

  // A mark is hovered on its line, or on its shape and count above the plot.
  function marksAt(chart, plot) {
    const near = [...chart.querySelectorAll(".chart-mark")].filter((mark) => {
      const { left, right } = (pointer.y < plot.top ? mark : mark.querySelector("rect")).getBoundingClientRect();
      return left - SNAP_PX / 2 <= pointer.x && pointer.x <= right + SNAP_PX / 2;
    });
    return near.flatMap((mark) => mark.querySelector("title").textContent.split("\n"));
  }

  function place(node, sizes) {
    for (const [name, px] of Object.entries(sizes)) node.style[name] = `${Math.round(px)}px`;
  }

  // The box goes beside the pointer, or above a finger, and never off the screen.
  function placeBox() {
    const { width, height } = box.getBoundingClientRect();
    const { clientWidth } = document.documentElement;
    const within = (start, size, room) => Math.max(MARGIN_PX, Math.min(start, room - size - MARGIN_PX));
    const left = pointer.x + 14 + width + MARGIN_PX > clientWidth ? pointer.x - 14 - width : pointer.x + 14;
    const top = pointer.touch ? pointer.y - 28 - height : pointer.y + 14;
    place(box, { left: within(left, width, clientWidth), top: within(top, height, innerHeight) });
  }

  function show() {
    const chart = document.elementFromPoint(pointer.x, pointer.y)?.closest("svg.chart[data-readout]");
    if (!chart) return hide();
    if (source !== chart.dataset.readout) data = parse((source = chart.dataset.readout));
    const plot = chart.querySelector(".chart-plot").getBoundingClientRect();
    const position = Math.max(0, Math.min(1, (pointer.x - plot.left) / plot.width));
    const read = data.series ? readTime : data.bins && readBin;
    const reading = pointer.y <= plot.bottom + 2 * SNAP_PX && read?.(position, plot.width);
    if (!reading) return hide();

    const width = Math.max(1, (reading.right - reading.left) * plot.width);
    crosshair.classList.toggle("chart-wide", width > 2);
    place(crosshair, { left: plot.left + reading.left * plot.width, top: plot.top, width, height: plot.height });
    fill(reading);
    box.append(...marksAt(chart, plot).map((line) => element("div", "chart-readout-mark", line)));
    if (!box.isConnected) document.body.append(crosshair, box);
    placeBox();
    timer ??= setInterval(show, REFRESH_MS); // the data may change under a resting pointer
  }

  function hide() {
    clearInterval(timer);
    timer = null;
    crosshair.remove();
    box.remove();
  }

  function follow(event) {
    pointer = { x: event.clientX, y: event.clientY, touch: event.pointerType === "touch" };
    show();
  }

  document.addEventListener("pointermove", follow);
  document.addEventListener("pointerdown", follow);
  // A lifted finger leaves the readout up until the next touch.
  document.addEventListener("pointerout", (event) => event.relatedTarget || event.pointerType === "touch" || hide());
  document.addEventListener("pointercancel", hide);
  document.addEventListener("scroll", hide, true);
  document.addEventListener("keydown", (event) => event.key === "Escape" && hide());
})();
