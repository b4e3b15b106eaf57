// Charts of a quantity over time, drawn at the width that they will have.
import { svg } from "./dom.js";
import { HOUR, moment, number, weekday, weekdayAndDate } from "./format.js";

const HEIGHT = 220;
const TOP = 10;
const BOTTOM = HEIGHT - 24;
const LEFT = 52;
const CARD_FRAME = 34;
const LEAST_LABEL_WIDTH = 56;

export function cardWidth() {
  const main = document.querySelector("main");
  const style = getComputedStyle(main);
  return main.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight) - CARD_FRAME;
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

// An empty chart of so many slots, with its scales.
function frame(label, slots, highest) {
  const width = cardWidth();
  const step = roundStep((highest || 1) / 5);
  const steps = Math.ceil((highest || 1) / step);
  const slotWidth = (width - LEFT) / slots;
  const x = (slot) => LEFT + slot * slotWidth;
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * value) / (steps * step);
  const chart = svg("svg", { class: "chart", viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": label });

  for (let line = 0; line <= steps; line++) {
    const at = y(line * step);
    chart.append(svg("line", { class: "grid", x1: LEFT, x2: width, y1: at, y2: at }),
      svg("text", { x: LEFT - 8, y: at + 4, "text-anchor": "end" }, number(line * step)));
  }
  return { chart, x, y, slotWidth };
}

function addTips({ chart, x, slotWidth }, tips) {
  chart.append(...tips.map((tip, slot) =>
    svg("rect", { class: "tip", x: x(slot), y: TOP, width: slotWidth, height: BOTTOM - TOP }, svg("title", {}, tip))));
}

function addDays({ chart, x, slotWidth }, start, hours) {
  const isRoomy = 24 * slotWidth >= LEAST_LABEL_WIDTH;
  const every = Math.ceil(LEAST_LABEL_WIDTH / 2 / (24 * slotWidth));

  for (let hour = 0, day = 0; hour < hours; hour++) {
    const unix = start + hour * HOUR;
    if (new Date(1000 * unix).getHours() !== 0) continue;
    chart.append(svg("line", { class: "grid", x1: x(hour), x2: x(hour), y1: TOP, y2: BOTTOM + 6 }));
    if (day++ % every === 0 && (hours - hour) * slotWidth >= (isRoomy ? 48 : 28)) {
      chart.append(svg("text", { x: x(hour) + 4, y: HEIGHT - 6 }, (isRoomy ? weekdayAndDate : weekday)(unix)));
    }
  }
}

// The stretches that have no null, each as its points; the first and last reach their slots' edges.
function stretches(values) {
  const all = [];
  values.forEach((value, slot) => {
    if (value === null) return;
    if ((values[slot - 1] ?? null) === null) all.push([[slot, value]]);
    all.at(-1).push([slot + 0.5, value]);
    if ((values[slot + 1] ?? null) === null) all.at(-1).push([slot + 1, value]);
  });
  return all;
}

// Each series has a `name`, a class `kind`, and `values`, one an hour from `start`; it may be `filled`.
export function hourChart(label, start, series) {
  const hours = series[0].values.length;
  const plot = frame(label, hours, Math.max(...series.flatMap(({ values }) => values)));
  const { chart, x, y } = plot;

  addDays(plot, start, hours);
  for (const { kind, values, filled } of series) {
    for (const points of stretches(values)) {
      const path = points.map(([slot, value]) => `${x(slot)},${y(value)}`).join(" ");
      const base = `${x(points.at(-1)[0])},${BOTTOM} ${x(points[0][0])},${BOTTOM}`;
      if (filled) chart.append(svg("polygon", { class: `area ${kind}`, points: `${path} ${base}` }));
      chart.append(svg("polyline", { class: `line ${kind}`, points: path }));
    }
  }
  addTips(plot, series[0].values.map((_, hour) => [moment(start + hour * HOUR),
    ...series.filter(({ values }) => values[hour] !== null).map(({ name, values }) => `${name}: ${number(values[hour])}`),
  ].join("\n")));
  return chart;
}

// The same kind of series, stacked in a column for each of `labels`.
export function columnChart(label, labels, series) {
  const totals = labels.map((_, slot) => series.reduce((total, { values }) => total + values[slot], 0));
  const plot = frame(label, labels.length, Math.max(...totals));
  const { chart, x, y, slotWidth } = plot;
  const every = Math.ceil(LEAST_LABEL_WIDTH / slotWidth);

  labels.forEach((text, slot) => {
    let base = 0;
    for (const { kind, values } of series) {
      chart.append(svg("rect", { class: `bar ${kind}`, x: x(slot + 0.12), width: 0.76 * slotWidth,
        y: y(base + values[slot]), height: y(0) - y(values[slot]) }));
      base += values[slot];
    }
    if (slot % every === 0 && slot + every / 2 < labels.length) {
      chart.append(svg("text", { x: x(slot + 0.5), y: HEIGHT - 6, "text-anchor": "middle" }, text));
    }
  });
  addTips(plot, labels.map((text, slot) =>
    [text, ...series.map(({ name, values }) => `${name}: ${number(values[slot])}`)].join("\n")));
  return chart;
}
