interface Point {
  time: number;
  value: number;
}

const MOST_POINTS = 64;

/** The recent use of one resource. It keeps a fixed number of points, ever sparser with age, so a long run costs no more memory. */
export class Trend {
  private readonly points: Point[] = [];
  private readonly sparse: Point[] = [];
  private lowest: Point | undefined;

  add(time: number, value: number): void {
    push(this.points, { time, value });
    // A second series, a point a minute, shows leaks too slow to stand out of a minute's noise.
    this.lowest = { time: this.lowest?.time ?? time, value: Math.min(value, this.lowest?.value ?? value) };
    if (time - this.lowest.time < 60) return;
    push(this.sparse, this.lowest);
    this.lowest = undefined;
  }

  recent(count: number): number[] {
    return this.points.slice(-count).map((point) => point.value);
  }

  /** Growth per second, if use has climbed steadily for at least `seconds` and is climbing still. */
  steadyRate(seconds: number): number | undefined {
    const end = this.points.at(-1)?.time ?? 0;
    const start = Math.min(
      this.points.findLastIndex((point) => end - point.time >= seconds),
      this.points.length - 5,
    );
    const spans = [start < 0 ? [] : this.points.slice(start), this.points, this.sparse.slice(-8), this.sparse];
    return spans.map((points) => rateOf(points, seconds)).find((rate) => rate !== undefined);
  }
}

function push(points: Point[], point: Point): void {
  points.push(point);
  if (points.length > MOST_POINTS) points.shift();
}

/** A queue fills and then stops, and a cache comes in one jump. A leak raises the low point of every fifth of the span alike. */
function rateOf(points: Point[], seconds: number): number | undefined {
  const [first, last] = [points[0], points.at(-1)];
  if (!first || !last || points.length < 5 || last.time - first.time < seconds) return undefined;
  const lows = [0, 1, 2, 3, 4].map((part) =>
    points
      .slice(Math.floor((part * points.length) / 5), Math.floor(((part + 1) * points.length) / 5))
      .reduce((a, b) => (b.value < a.value ? b : a)),
  );
  const slope = (from: Point | undefined, to: Point | undefined): number =>
    from && to ? (to.value - from.value) / (to.time - from.time) : 0;
  const rate = slope(lows[0], lows[4]);
  const steady = [1, 2, 3, 4].every((part) => slope(lows[part - 1], lows[part]) > rate / 3);
  return rate > 0 && steady ? rate : undefined;
}
