import type Plot from 'uplot';
import type { Chart, Line } from '../src/report/html/chart.ts';

/** The page holds the library just before this script. */
declare const uPlot: typeof Plot;

const HEIGHT = 210;
const ALL_ZERO_RANGE = [-1, 1] as const;
const PALETTE_SIZE = 6;
const FONT = '11px Inter, system-ui, sans-serif';

const figures = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 4 });

function themed(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

function series({ label, colour, style, x }: Line): Plot.Series {
  const stroke = (): string => themed(colour === 'guide' ? 'muted' : `line-${colour % PALETTE_SIZE}`);
  return {
    label,
    stroke,
    width: style === 'dashed' ? 1.2 : 1.6,
    dash: style === 'dashed' ? [4 * devicePixelRatio, 3 * devicePixelRatio] : undefined,
    fill: style === 'filled' ? () => `${stroke()}1f` : undefined,
    points: { show: style === 'dots' || x.length === 1, size: 4.5, fill: stroke },
    spanGaps: true,
    value: (_plot, value) => (value === null ? '' : figures.format(value)),
  };
}

function axis(): Plot.Axis {
  return {
    font: FONT,
    stroke: () => themed('muted'),
    grid: { stroke: () => themed('rule'), width: 1 },
    ticks: { show: false },
  };
}

/** The day, under the first tick of each new one, and the time of day where ticks are closer than that. */
function timeLabels(_plot: Plot, ticks: number[], _axis: number, _space: number, step: number): string[] {
  const stamps = ticks.map((seconds) => new Date(seconds * 1000).toISOString());
  if (step >= 86_400) return stamps.map((stamp) => stamp.slice(5, 10));
  const manyDays = new Set(stamps.map((stamp) => stamp.slice(0, 10))).size > 1;
  return stamps.map((stamp, tick) => {
    const newDay = manyDays && stamp.slice(0, 10) !== stamps[tick - 1]?.slice(0, 10);
    return stamp.slice(11, step < 60 ? 19 : 16) + (newDay ? `\n${stamp.slice(5, 10)}` : '');
  });
}

function drawMarks(plot: Plot, marks: NonNullable<Chart['marks']>): void {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.strokeStyle = themed('ink');
  ctx.fillStyle = themed('ink');
  ctx.lineWidth = devicePixelRatio;
  ctx.font = `${11 * devicePixelRatio}px Inter, system-ui, sans-serif`;
  ctx.textBaseline = 'bottom';
  ctx.setLineDash([2 * devicePixelRatio, 3 * devicePixelRatio]);
  for (const { x, label } of marks) {
    const at = plot.valToPos(x, 'x', true);
    const across = (at - bbox.left) / bbox.width;
    if (across < 0 || across > 1) continue;
    ctx.beginPath();
    ctx.moveTo(at, bbox.top);
    ctx.lineTo(at, bbox.top + bbox.height);
    ctx.stroke();
    ctx.textAlign = across > 0.8 ? 'right' : 'center';
    ctx.fillText(label, at, bbox.top - 2 * devicePixelRatio);
  }
  ctx.restore();
}

function draw(target: HTMLElement): Plot {
  const {
    xLabel,
    lines,
    marks = [],
    yRange,
  }: Chart = JSON.parse(target.nextElementSibling?.textContent ?? '');
  const range = yRange ?? (lines.some(({ y }) => y.some(Boolean)) ? undefined : ALL_ZERO_RANGE);
  const time = xLabel === 'Time';
  const options: Plot.Options = {
    width: target.clientWidth,
    height: HEIGHT,
    padding: [18, 18, 0, 0],
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), 'Etc/UTC'),
    scales: { x: { time }, y: range ? { range: [...range] } : {} },
    axes: [
      { ...axis(), size: 34, values: time ? timeLabels : undefined },
      { ...axis(), size: 52, values: (_plot, ticks) => ticks.map((tick) => figures.format(tick || 0)) },
    ],
    series: [{ label: time ? 'Time (UTC)' : xLabel }, ...lines.map(series)],
    hooks: { draw: [(plot) => drawMarks(plot, marks)] },
  };
  return new uPlot(options, uPlot.join(lines.map(({ x, y }) => [[...x], [...y]])), target);
}

// A chart is drawn once it has a width, so closed panels cost nothing until they are opened.
const plots = new Map<Element, Plot>();
const observer = new ResizeObserver((entries) => {
  requestAnimationFrame(() => {
    for (const { target } of entries) {
      if (target.clientWidth === 0) continue;
      const plot = plots.get(target);
      if (plot === undefined) plots.set(target, draw(target as HTMLElement));
      else if (plot.width !== target.clientWidth) plot.setSize({ width: target.clientWidth, height: HEIGHT });
    }
  });
});
for (const target of document.querySelectorAll('.chart')) observer.observe(target);

matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => {
  for (const plot of plots.values()) plot.redraw();
});
