import { fill, h, svg } from './dom.js';
import { clock } from './format.js';

/** @typedef {{name: string, points: [millis: number, value: number][]}} Series */

const width = 600, height = 120;

/** The least of 1, 2, 5, 10 and so on that holds a value. @param {number} value */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return [1, 2, 5, 10].map(step => step * power).find(top => top >= value);
}

/**
 * A line for each series. The legend gives the newest values, or those under the pointer.
 * @param {string} title @param {Series[]} series @param {(value: number) => string} show @param {number} [top]
 */
export function chart(title, series, show, top) {
  const points = series.flatMap(s => s.points);
  const most = (/** @type {(point: number[]) => number} */ of) => points.reduce((best, p) => Math.max(best, of(p)), -Infinity);
  const to = most(p => p[0]), from = Math.min(-most(p => -p[0]), to - 60e3);
  top ??= ceiling(most(p => p[1]));
  const x = (/** @type {number} */ at) => (width * (at - from)) / (to - from);
  const legend = h('div.legend'), pointer = svg('line.pointer', { y1: 0, y2: height }), readAt = h('span');
  function read(/** @type {number | undefined} */ at) {
    fill(legend, series.map((s, i) => {
      const nearest = s.points.reduce((best, p) => (Math.abs(p[0] - (at ?? to)) < Math.abs(best[0] - (at ?? to)) ? p : best));
      return h(`span.series${i}`, h('i'), h('span.muted', s.name), h('strong', show(nearest[1])));
    }));
    for (const end of ['x1', 'x2']) pointer.setAttribute(end, at ? x(at) : -width);
    fill(readAt, at && clock(at));
  }
  read();
  const plot = svg('svg', {
    viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': title, onpointerleave: () => read(),
    onpointermove(/** @type {PointerEvent} */ event) {
      const box = plot.getBoundingClientRect();
      read(from + ((to - from) * (event.clientX - box.left)) / box.width);
    },
  }, [0, 0.5, 1].map(share => svg('line', { x1: 0, x2: width, y1: height * share, y2: height * share })), pointer, series.map((s, i) => {
    const line = s.points.map(([at, value]) => `${x(at).toFixed(1)},${(height * (1 - value / top)).toFixed(1)}`);
    return svg(`g.series${i}`,
      svg('polygon', { points: [`${x(s.points[0][0])},${height}`, ...line, `${x(s.points.at(-1)[0])},${height}`].join(' ') }),
      svg('polyline', { points: [line[0], ...line].join(' ') }));
  }));
  return h('section.card.chart', h('header', h('h2', title), legend),
    h('div.plot', h('div.scale', [top, top / 2, 0].map(value => h('span', show(value)))), plot, h('div.times', h('span', clock(from)), readAt, h('span', clock(to)))));
}
