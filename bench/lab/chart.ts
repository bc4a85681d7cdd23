const [ROW, LABELS, BARS, MARGIN] = [26, 390, 330, 60];

/** A bar for each ratio, as SVG. */
export function ratioChart(title: string, ratios: readonly (readonly [label: string, ratio: number])[]) {
  const largest = Math.max(...ratios.map(([, ratio]) => ratio));
  const rows = ratios.map(([label, ratio], at) => {
    const [y, width] = [(at + 2) * ROW, Math.round((ratio / largest) * BARS)];
    return [
      `<text x="${LABELS - 10}" y="${y}" text-anchor="end">${label.replaceAll('`', '')}</text>`,
      `<rect x="${LABELS}" y="${y - 13}" width="${width}" height="18" fill="#2b6cb0"/>`,
      `<text x="${LABELS + width + 6}" y="${y}">${ratio.toFixed(1)}×</text>`,
    ].join('');
  });
  const [width, height] = [LABELS + BARS + MARGIN, (ratios.length + 2) * ROW];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="sans-serif" font-size="13">`,
    `<title>${title}</title><rect width="100%" height="100%" fill="#fff"/>`,
    `<text x="${width / 2}" y="${ROW - 4}" text-anchor="middle" font-weight="bold">${title}</text>`,
    ...rows,
    '</svg>\n',
  ].join('\n');
}
