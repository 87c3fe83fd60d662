// Puts the timeline together, and repaints the lanes that are on the screen.

class TimelineView {
  // More rows than this in view would make dragging slow; the overview's bins take over.
  static MOST_ROWS = 400_000;

  constructor(recording, report) {
    Object.assign(this, { recording, slow: report.slow, focus: null, canvases: new Map() });
    const repaint = () => this.requestPaint();
    this.view = new Viewport(recording, () => {
      this.tooltip.hide();
      this.view.saveInAddress();
      repaint();
    });
    this.tooltip = new Tooltip(recording);
    this.search = new Search(recording, repaint, (lane, from, to) => this.reveal(lane.cpu, from, to, 4));
    this.minimap = new Minimap(byId('minimap'), recording, this.view);
    this.layout = laneLayout(recording, report.tables.some(({ key }) => key === 'tags'));
    byId('lanes').append(...recording.lanes.map((lane) => this.makeLane(lane)));
    this.describe();

    this.view.followControls();
    this.view.followAddress();
    byId('lanes').addEventListener('scroll', repaint);
    new ResizeObserver(repaint).observe(byId('lanes'));
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => {
      themeColours.clear();
      repaint();
    });
  }

  describe() {
    const { states, lanes, rows, rowsLeftOut, binNs } = this.recording;
    const occurring = states.filter((_, state) => lanes.some((lane) => lane.overview.shares[state].some(Boolean)));
    byId('legend').append(...occurring.map((name) => element('span', {}, swatch(name), name)));
    byId('left-out').textContent = rowsLeftOut === 0
      ? `All ${formatCount(rows)} rows are here.`
      : `To keep this file small, ${formatCount(rowsLeftOut)} of ${formatCount(rows)} rows are left out ` +
        `of the timeline. Hatched stretches show shares of time in bins of ${formatDuration(binNs)}; ` +
        'shimreport html --from T --to T keeps their rows. Everything below counts every row.';
  }

  makeLane(lane) {
    const canvas = element('canvas', { style: { height: `${this.layout.height}px` } });
    this.canvases.set(lane, canvas);
    this.view.followPointer(canvas);
    canvas.addEventListener('pointermove', (event) => {
      if (event.buttons === 0) this.tooltip.show(lane, this.view.timeAt(event), event);
    });
    canvas.addEventListener('pointerleave', () => this.tooltip.hide());
    canvas.addEventListener('dblclick', async (event) => {
      const row = await rowAt(lane, this.view.timeAt(event));
      if (!row) return;
      const from = row.rows.start[row.index];
      this.reveal(lane.cpu, from, from + row.rows.duration[row.index]);
    });
    const labels = this.layout.rows.map(({ name, height }, i) =>
      element('div', { style: { height: `${height}px` } },
              i === 0 ? element('b', {}, `CPU ${lane.cpu}`) : '', element('span', { title: name }, name)));
    return element('div', { className: 'lane' }, element('div', { className: 'labels' }, ...labels), canvas);
  }

  // Outlines a stretch of one CPU, and brings it into view.
  reveal(cpu, from, to, margin) {
    this.focus = { cpu, from, to };
    this.view.showWithMargin(from, to, margin);
    const lane = this.recording.lanes.find((candidate) => candidate.cpu === cpu);
    this.canvases.get(lane)?.scrollIntoView({ block: 'nearest' });
    byId('timeline').scrollIntoView({ block: 'nearest' });
  }

  requestPaint() {
    byId('timeline').ariaBusy = 'true';
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.paint();
    });
  }

  lanesOnScreen() {
    const frame = byId('lanes').getBoundingClientRect();
    return [...this.canvases].filter(([, canvas]) => {
      const box = canvas.getBoundingClientRect();
      return box.bottom > frame.top && box.top < frame.bottom;
    });
  }

  paint() {
    const { view, recording, search, focus } = this;
    if (byId('ruler').clientWidth === 0) return;
    this.minimap.paint(this.slow);
    paintRuler(byId('ruler'), view, this.slow);
    byId('range').textContent = `${formatDuration(view.span)} in view`;
    Object.assign(byId('range').dataset, { from: view.from, to: view.to });

    const lanes = this.lanesOnScreen();
    const mostRows = Math.max(TimelineView.MOST_ROWS / lanes.length, 2 * 4096);
    const waiting = lanes.flatMap(([lane, canvas]) => {
      const model = new LaneModel(recording, view, canvas.clientWidth, search);
      const loading = model.fill(lane, mostRows);
      paintLane(canvas, model, this.layout, search.hits.get(lane), focus?.cpu === lane.cpu ? focus : null);
      return loading;
    });
    if (waiting.length) Promise.all(waiting).then(() => this.requestPaint());
    else byId('timeline').ariaBusy = 'false';
  }
}
