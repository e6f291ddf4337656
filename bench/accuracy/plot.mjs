const PANELS = [
  ['shm', '/dev/shm, MiB', 2 ** 20, [0.01, 1e4]],
  ['nofile', 'open files', 1, [1, 1e5]],
  ['maps', 'memory maps', 1, [100, 1e5]],
  ['memory', 'RAM, MiB', 2 ** 20, [100, 1e5]],
];
const [SIDE, MARGIN] = [260, 60];
const COLOURS = { new: '#0072b2', old: '#d55e00' };

/** Predicted against measured, on logarithmic axes. A point under the diagonal would be a need that is too low. */
export function plot(results) {
  const panels = PANELS.map(([name, title, unit, [low, high]], index) => {
    const along = (value) => ((SIDE * Math.log(Math.max(low, value) / low)) / Math.log(high / low)).toFixed(1);
    const ticks = Array.from({ length: Math.round(Math.log10(high / low)) + 1 }, (_, power) =>
      Number((low * 10 ** power).toPrecision(1)),
    );
    const label = (tick) => (tick >= 1000 ? `${tick / 1000}k` : tick);
    return [
      `<g transform="translate(${MARGIN + (index % 2) * (SIDE + MARGIN + 20)} ${SIDE + MARGIN + Math.floor(index / 2) * (SIDE + MARGIN + 20)})">`,
      `<rect y="${-SIDE}" width="${SIDE}" height="${SIDE}" fill="none" stroke="#999"/><path d="M0 0L${SIDE} ${-SIDE}" stroke="#999"/>`,
      `<text y="${-SIDE - 8}" font-weight="bold">${title}</text><text x="${SIDE / 2}" y="34" text-anchor="middle">measured peak</text>`,
      `<text transform="translate(-40 ${-SIDE / 2}) rotate(-90)" text-anchor="middle">predicted need</text>`,
      ...ticks.map(
        (tick) =>
          `<text x="${along(tick)}" y="16" text-anchor="middle">${label(tick)}</text><text x="-5" y="${4 - along(tick)}" text-anchor="end">${label(tick)}</text>`,
      ),
      ...results.map(
        ({ torch, peaks, needs }) =>
          `<circle cx="${along(peaks[name] / unit)}" cy="-${along(needs[name] / unit)}" r="3.5" fill="${COLOURS[torch]}" fill-opacity=".7"/>`,
      ),
      '</g>',
    ];
  });
  const size = 2 * (SIDE + MARGIN + 20) + 20;
  const legend = `<text x="${MARGIN}" y="20" fill="${COLOURS.new}">● PyTorch 2.14</text><text x="${MARGIN + 120}" y="20" fill="${COLOURS.old}">● PyTorch 1.13</text>`;
  const open = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${size} ${size}" width="${size}" font-family="sans-serif" font-size="12"><title>Predicted needs against measured peaks</title>`;
  return `${[open, '<rect width="100%" height="100%" fill="#fff"/>', legend, ...panels.flat(), '</svg>'].join('\n')}\n`;
}
