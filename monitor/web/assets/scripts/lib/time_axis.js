// Market time: the days that have data, end to end, so that nights and months of silence take no room.

const TICK_STEPS = [1 / 60, 1 / 6, 1, 5, 15, 30, 60, 120, 180, 360].map((minutes) => minutes * MINUTE);
const TICK_ROOM = 80; // Pixels for a date.

/** `days` are the [first, last] times of each day with data. Positions are milliseconds of market time. */
class TimeAxis {
  constructor(days) {
    this.length = 0;
    this.days = days.map(([first, last]) => ({ first, last, from: this.length, to: (this.length += last - first) }));
  }

  position(time) {
    let [low, high] = [0, this.days.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.days[middle].last < time) low = middle + 1;
      else high = middle;
    }
    const { first, last, from } = this.days[low];
    return from + Math.min(last, Math.max(first, time)) - first;
  }

  timeAt(position) {
    const { first, last, from } = this.days.find((day) => day.to >= position) ?? this.days.at(-1);
    return Math.min(last, first + Math.max(0, position - from));
  }

  /** About `wanted` ticks between two positions: hours where few days show, and days otherwise. */
  ticks(from, to, wanted) {
    const room = (to - from) / wanted;
    const days = this.days.filter((day) => day.to >= from && day.from <= to);
    const step = days.length * 2 <= wanted && TICK_STEPS.find((size) => size >= room);
    const ticks = [];
    for (const day of days) {
      const start = Math.max(from, day.from);
      if (ticks.length && start - ticks.at(-1).x < 0.8 * room) continue;
      const opening = day.first + start - day.from;
      const year = dayText(opening).split(" ")[2];
      const newYear = year !== ticks.findLast((tick) => tick.year)?.year;
      const date = step
        ? `${clockText(opening)}<br>${dayText(opening, newYear)}`
        : dayText(opening, false) + (newYear ? `<br>${year}` : "");
      ticks.push({ x: start, text: date, year });
      if (step) ticks.push(...this.hours(day, start + 0.8 * room, Math.min(to, day.to - 0.8 * room), step));
    }
    return { tickvals: ticks.map((tick) => tick.x), ticktext: ticks.map((tick) => tick.text) };
  }

  hours(day, from, to, step) {
    const timeAt = (x) => day.first + x - day.from;
    const ticks = [];
    for (let x = from + step - (local(timeAt(from)) % step); x <= to; x += step) {
      ticks.push({ x, text: clockText(timeAt(x), step < MINUTE) });
    }
    return ticks;
  }

  /** A chart along this axis. Dragging zooms all such charts of the view, and the ticks follow. `inset` is the width of its left labels. */
  chart(key, height, traces, layout, { on = {}, inset = 60, titled = true } = {}) {
    const whole = [-0.004 * this.length, 1.008 * this.length];
    // A zoom is kept as two times, since new data may move every position.
    const zoom = `${location.hash} zoom`;
    const zoomed = chosen(zoom, null)?.map((time) => this.position(time));
    const range = zoomed?.[0] < zoomed?.[1] ? zoomed : whole;
    const title = titled
      ? `${zoneText()}${this.days.length > 1 && !narrow() ? ", without the gaps between days" : ""}`
      : "";
    const style = {
      range: [...range],
      fixedrange: false,
      showgrid: false,
      tickangle: 0,
      ticks: "outside",
      tickcolor: "#c5cedb",
    };
    const ticks = (width) => this.ticks(Math.max(0, range[0]), range[1], Math.max(2, (width - inset) / TICK_ROOM));
    const borders = this.days.length > 45 ? [] : this.days.slice(1);
    const shapes = [
      ...borders.map((day) => rule({ x: day.from, color: "#c5cedb", dash: "solid", width: 0.8 })),
      ...(layout.shapes ?? []),
    ];
    const relayout = (event) =>
      "xaxis.range[0]" in event &&
      choose(
        zoom,
        [0, 1].map((end) => this.timeAt(event[`xaxis.range[${end}]`])),
      );
    const sized = (width) => ({
      ...layout,
      xaxis: axis(title, { ...style, ...ticks(width) }),
      shapes,
      uirevision: String(range),
    });
    const filled = traces.some(({ x, z }) => z || x.some((at) => at >= range[0] && at <= range[1]));
    const stale =
      zoomed &&
      (range === whole
        ? "The zoomed period has no data now, so all of it is shown."
        : !filled && "Nothing here in the zoomed period.");
    return h(
      ".zoomable",
      chart(key, height, traces, sized, { relayout, ...on }),
      stale && note(stale),
      zoomed && h("button", { onclick: () => choose(zoom, null) }, "Reset zoom"),
    );
  }
}
