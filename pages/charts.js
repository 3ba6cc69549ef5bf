// Charts, drawn to the width that they are given.

import { fill, h, svg } from "./dom.js";

const MARGIN = { left: 48, right: 12, top: 20, bottom: 24 };
const PIXELS_A_LABEL = 120;
const PIXELS_FROM_A_MARK = 7;

/** @param {string} label @param {number} height @param {(width: number) => import("./dom.js").Child} draw */
function canvas(label, height, draw) {
  const picture = svg("svg", { role: "img", "aria-label": label, width: "100%", height });
  const frame = h("div", {}, picture);
  new ResizeObserver(([entry]) => fill(picture, draw(entry.contentRect.width))).observe(frame);
  return frame;
}

/** @param {number[]} from @param {number[]} to */
function scale([least, most], [start, end]) {
  return (value) => (most === least ? (start + end) / 2 : start + ((end - start) * (value - least)) / (most - least));
}

/** Round values from 0, or below, that cover these. @param {number[]} values @param {number} [leastStep] */
function ticks(values, leastStep = 0) {
  const [least, most] = [Math.min(0, ...values), Math.max(0, ...values)];
  const rough = Math.max((most - least || 1) / 4, leastStep);
  const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(rough))).find((it) => it >= rough);
  const [first, last] = [Math.floor(least / step), Math.ceil(most / step - 1e-9)];
  return Array.from({ length: Math.max(1, last - first) + 1 }, (_, index) => Number(((first + index) * step).toPrecision(6)));
}

/** @param {number[]} levels @param {(value: number) => number} y @param {number} width @param {(value: number) => string} format */
function grid(levels, y, width, format) {
  return levels.map((level) => [
    svg("line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(level), y2: y(level) }),
    svg("text", { x: MARGIN.left - 8, y: y(level) + 4, "text-anchor": "end" }, format(level)),
  ]);
}

/** @typedef {{x: number, y: number | null, interval?: number[], title?: string}} Point */

/**
 * It takes the `points` of one line, or several `series`. A point whose `y` is null leaves a gap. A series that
 * runs `from` one mark `until` another is kept clear of them, so that it is seen which side each point is on.
 * @param {{label: string, height?: number, leastStep?: number, formatX: (x: number) => string, formatY: (y: number) => string,
 *   points?: Point[], series?: {points: Point[], tone: string, from?: number, until?: number}[],
 *   marks?: {x: number, text: string, tone: string}[]}} chart
 */
export function lineChart({ label, height = 210, leastStep, points, series = [{ points, tone: "accent" }], marks = [], formatX, formatY }) {
  const all = series.flatMap((it) => it.points).sort((one, other) => one.x - other.x);
  const levels = ticks(all.filter((point) => point.y != null).flatMap((point) => [point.y, ...(point.interval ?? [])]), leastStep);
  const xs = [...all, ...marks].map((it) => it.x);
  return canvas(label, height, (width) => {
    const x = scale([Math.min(...xs), Math.max(...xs)], [MARGIN.left + 20, width - MARGIN.right - 20]);
    const y = scale([levels[0], levels.at(-1)], [height - MARGIN.bottom, MARGIN.top]);
    const spaced = (items, pixels) => {
      let last = -Infinity;
      return items.filter((it) => Math.abs(x(it.x) - last) >= pixels && (last = x(it.x)));
    };
    const line = ({ points, tone, from, until }) => {
      const [left, right] = [from == null ? -Infinity : x(from), until == null ? Infinity : x(until)];
      const clearance = Math.min(PIXELS_FROM_A_MARK, (right - left) / 2);
      const across = (point) => Math.min(right - clearance, Math.max(left + clearance, x(point.x)));
      const step = (point, index) => (point.y == null ? "" : `${points[index - 1]?.y == null ? "M" : "L"}${across(point)} ${y(point.y)}`);
      const dot = (it) => [
        it.interval && svg("line", { class: "whisker", x1: across(it), x2: across(it), y1: y(it.interval[0]), y2: y(it.interval[1]) }),
        svg("circle", { cx: across(it), cy: y(it.y), r: 3 }, svg("title", {}, it.title ?? `${formatX(it.x)}: ${formatY(it.y)}`)),
      ];
      return svg("g", { class: tone }, svg("path", { class: "line", d: points.map(step).join("") }), points.filter((it) => it.y != null).map(dot));
    };
    // Of marks that crowd each other, the latest is named.
    const named = spaced(marks.toReversed(), PIXELS_A_LABEL / 2);
    const labelled = spaced(all, PIXELS_A_LABEL).filter((it, index, kept) => !index || formatX(it.x) !== formatX(kept[index - 1].x));
    return [
      grid(levels, y, width, formatY),
      labelled.map((it) => svg("text", { x: x(it.x), y: height - 6, "text-anchor": "middle" }, formatX(it.x))),
      marks.map((mark) =>
        svg(
          "g",
          { class: mark.tone },
          svg("title", {}, `${mark.text}, ${formatX(mark.x)}`),
          svg("line", { class: "mark", x1: x(mark.x), x2: x(mark.x), y1: MARGIN.top - 4, y2: y(levels[0]) }),
          named.includes(mark) && svg("text", { x: x(mark.x), y: MARGIN.top - 8, "text-anchor": "middle" }, mark.text),
        ),
      ),
      series.map(line),
    ];
  });
}

/** Stacked bars over 0 to 100%. @param {string} label @param {number[][]} bars @param {string[]} tones */
export function histogram(label, bars, tones) {
  const [height, levels] = [190, ticks(bars.map(([one, other]) => one + other), 1)];
  return canvas(label, height, (width) => {
    const x = scale([0, bars.length], [MARGIN.left, width - MARGIN.right]);
    const y = scale([0, levels.at(-1)], [height - MARGIN.bottom, MARGIN.top]);
    const part = (index, from, size, tone) =>
      svg("rect", { class: tone, x: x(index) + 2, width: Math.max(0, x(1) - x(0) - 4), y: y(from + size), height: y(0) - y(size) }, svg("title", {}, size));
    return [
      grid(levels, y, width, String),
      bars.map(([one, other], index) => [part(index, 0, one, tones[0]), part(index, one, other, tones[1])]),
      [0, 0.2, 0.4, 0.6, 0.8, 1].map((it) => svg("text", { x: x(it * bars.length), y: height - 6, "text-anchor": "middle" }, `${100 * it}%`)),
    ];
  });
}

/** @param {(number | null)[]} values */
export function sparkline(values) {
  const [x, y] = [scale([0, values.length - 1], [2, 94]), scale([0, Math.max(1e-9, ...values)], [22, 2])];
  const known = values.map((value, index) => value != null && [x(index), y(value)]).filter(Boolean);
  const dot = known.slice(-1).map(([cx, cy]) => svg("circle", { cx, cy, r: 2.5 }));
  return svg("svg", { class: "accent", width: 96, height: 24, "aria-hidden": "true" }, svg("polyline", { class: "line", points: known.join(" ") }), dot);
}

/**
 * An effect with its interval, against the value that means no change.
 * @param {{effect: number, interval: number[] | null}} measure @param {number[]} range @param {number} neutral @param {string} tone
 * @param {number | null} limit
 */
export function intervalPlot({ effect, interval }, range, neutral, tone, limit) {
  const across = scale(range, [3, 97]);
  const x = (value) => `${Math.min(100, Math.max(0, across(value)))}%`;
  return svg(
    "svg",
    { width: "100%", height: 22, "aria-hidden": "true" },
    svg("line", { class: "grid", x1: "0", x2: "100%", y1: 11, y2: 11 }),
    svg("line", { class: "mark muted", x1: x(neutral), x2: x(neutral), y1: -6, y2: 28 }),
    limit != null && svg("line", { class: "line bad", x1: x(limit), x2: x(limit), y1: 3, y2: 19 }),
    svg(
      "g",
      { class: tone },
      interval && svg("line", { class: "line", x1: x(interval[0]), x2: x(interval[1]), y1: 11, y2: 11 }),
      svg("circle", { cx: x(effect), cy: 11, r: 4.5 }),
    ),
  );
}

/** @param {number} periodSeconds */
export function timeFormat(periodSeconds) {
  const [day, clock] = [{ month: "short", day: "numeric" }, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" }];
  const options =
    periodSeconds >= 86400 ? { ...day, timeZone: "UTC" } : periodSeconds >= 3600 ? { ...day, ...clock } : { ...clock, second: periodSeconds < 60 ? "2-digit" : undefined };
  return (x) => new Date(x).toLocaleString([], options);
}
