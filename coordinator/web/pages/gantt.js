// Draws a job's Gantt chart, which the coordinator has laid out.
import { cardWidth } from "./charts.js";
import { legend, svg } from "./dom.js";
import { duration } from "./format.js";

const TOP = 22;
const PLOT_HEIGHT = 520; // which lanes shrink to fit
const LANE_MAX_HEIGHT = 22;
const MAX_LANES = 80;
const LINE_HEIGHT = 15;
const LETTER_WIDTH = 7;
const TICK_WIDTH = 52;

// Of more lanes than can be told apart, an even sample, and first those that have a failure.
export function thinned(chart) {
  const { lanes, bars } = chart;
  if (lanes.length <= MAX_LANES) return chart;

  const failing = bars.filter((bar) => bar[4] === "failed").map(([lane]) => lane);
  const kept = new Set([...new Set(failing)].slice(0, MAX_LANES / 2));
  const spread = MAX_LANES - kept.size;
  for (let step = 0; step < spread; step++) kept.add(Math.floor((step * lanes.length) / spread));

  const places = new Map([...kept].sort((a, b) => a - b).map((lane, place) => [lane, place]));
  return { ...chart, lanes: [...places.keys()].map((lane) => lanes[lane]),
    bars: bars.filter(([lane]) => places.has(lane)).map(([lane, ...rest]) => [places.get(lane), ...rest]) };
}

export function ganttChart({ span, now, lanes, bars, ticks }) {
  const width = cardWidth();
  const laneHeight = Math.min(PLOT_HEIGHT / lanes.length, LANE_MAX_HEIGHT);
  const bottom = TOP + lanes.length * laneHeight;
  const left = Math.min(12 + LETTER_WIDTH * Math.max(...lanes.map((name) => name.length)), width / 2.5);
  const x = (seconds) => left + ((width - left) * seconds) / span;
  const chart = svg("svg", { class: "chart gantt", viewBox: `0 0 ${width} ${bottom + 18}`, role: "img",
    "aria-label": "The job's tasks, by machine and time" });

  let labelledTo = 0;
  for (const [share, label] of ticks) {
    const at = x(share * span);
    chart.append(svg("line", { class: "grid", x1: at, x2: at, y1: TOP - 4, y2: bottom }));
    if (at >= labelledTo && at + TICK_WIDTH / 2 <= width) {
      chart.append(svg("text", { x: at, y: TOP - 9, "text-anchor": "middle" }, label));
      labelledTo = at + TICK_WIDTH;
    }
  }
  for (let lane = 0; lane < lanes.length; lane += Math.ceil(LINE_HEIGHT / laneHeight)) {
    chart.append(svg("text", { x: left - 8, y: TOP + (lane + 0.5) * laneHeight + 4, "text-anchor": "end" }, lanes[lane]));
  }
  for (const [lane, task, start, end, kind] of bars) {
    const length = x(end) - x(start);
    chart.append(svg("rect", { class: `bar ${kind}`, x: x(start), y: TOP + lane * laneHeight,
      height: 0.8 * laneHeight, width: length > 3 ? length - 1 : Math.max(length, 1) },
    svg("title", {}, `task ${task} on ${lanes[lane]}: ${kind}, ${duration(end - start)}`)));
  }
  if (now < span) {
    chart.append(svg("line", { class: "now", x1: x(now), x2: x(now), y1: TOP - 4, y2: bottom + 4 }),
      svg("text", { x: Math.min(x(now), width - 16), y: bottom + 16, "text-anchor": "middle" }, "now"));
  }
  return [chart, legend([...new Set(bars.map((bar) => bar[4]))].sort().map((kind) => [kind, kind]))];
}
